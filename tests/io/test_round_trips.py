"""What is written comes back, and is safe to open in a spreadsheet."""

import csv
import io
import unicodedata
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from bagwise import Bags, read_bags, write_bags
from bagwise.tables.csv_output import unescape, write_csv

SUFFIXES = ["csv", "tsv", "parquet", "npz"]
AWKWARD = [
    "001",
    "01",
    "1",
    "1.0",
    "a.b.c",
    "=1+1",
    "'=1",
    "-1",
    " a",
    "a ",
    'a"b',
    "a,b;c",
    "a\nb",
]
characters = st.characters(exclude_categories=["Cs"], exclude_characters="\0")
names = st.sampled_from(AWKWARD) | st.text(characters, min_size=1, max_size=6)
numbers = st.floats(allow_nan=False, allow_infinity=False)


@st.composite
def labelled_bags(draw):
    distinct = {"unique_by": lambda name: unicodedata.normalize("NFC", name)}
    ids = draw(st.lists(names, min_size=1, max_size=5, **distinct))
    sizes = [draw(st.integers(1, 4)) for _ in ids]
    width = draw(st.integers(1, 3))
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    matrix = rng.normal(size=(sum(sizes), width))
    matrix[0, 0] = draw(numbers)
    bags = Bags.from_matrix(
        matrix,
        np.cumsum([0, *sizes]),
        ids=ids,
        feature_names=["=cmd", "mean size", "-1"][:width],
        groups=draw(st.none() | st.just([f"@{n // 2}" for n in range(len(ids))])),
        origins={"row": rng.permutation(sum(sizes)), "x": rng.normal(size=sum(sizes))},
    )
    classes = st.sampled_from(["-1", "=A1", "two words", ""])
    return bags, draw(st.none() | st.lists(classes, min_size=len(ids), max_size=len(ids)))


@pytest.mark.parametrize("suffix", SUFFIXES)
@settings(max_examples=20, deadline=None, derandomize=True, database=None)
@given(labelled_bags())
def test_bags_come_back(tmp_path_factory, suffix, example):
    bags, y = example
    path = tmp_path_factory.getbasetemp() / f"round_trip.{suffix}"
    write_bags(bags, y, path)
    found, labels = read_bags(path)
    assert (None if labels is None else labels.tolist()) == y
    assert found.feature_names == bags.feature_names
    for name in ("ids", "offsets", "instances", "groups"):
        np.testing.assert_array_equal(getattr(found, name), getattr(bags, name))
    for key, values in bags.origins.items():
        np.testing.assert_array_equal(found.origins[key], values)


@pytest.mark.parametrize("suffix", ["parquet", "npz"])
@pytest.mark.parametrize("y", [[1, -1], [True, False], [2.0, np.nan]])
def test_typed_files_keep_types(tmp_path, suffix, y):
    write_bags(np.ones((2, 3, 4), np.float32), y, tmp_path / f"bags.{suffix}")
    bags, labels = read_bags(tmp_path / f"bags.{suffix}")
    np.testing.assert_array_equal(labels, np.array(y), strict=True)
    assert bags.instances.dtype == np.float32


def test_formulas_stay_text_and_numbers_stay_numbers(capsys):
    unsafe = ["=1+1", "+A1", "-A1", "@SUM(1)", "\t=1", " =1", "-1+1"]
    write_csv({"=id": [*unsafe, "-1", "1e-3", "x=1"], "score": [-1.5] * 9 + [np.nan]}, None)
    header, *rows = csv.reader(io.StringIO(capsys.readouterr().out))
    assert header == ["'=id", "score"]
    assert [row[0] for row in rows] == [*("'" + text for text in unsafe), "-1", "1e-3", "x=1"]
    assert [unescape(row[0]) for row in rows[:7]] == unsafe
    assert [row[1] for row in rows] == ["-1.5"] * 9 + [""]


def test_mixed_up_arguments_are_explained(tmp_path):
    bags, y, path = np.ones((2, 3, 4)), ["a", "b"], tmp_path / "bags.npz"
    for arguments in [(path, bags, y), (bags, path, y), (bags, path)]:
        with pytest.raises(ValueError, match=r"write_bags\(bags, y, path\)"):
            write_bags(*arguments)
    with pytest.raises(ValueError, match="must end in"):
        write_bags(bags, y, tmp_path / "bags.mat")


@pytest.mark.parametrize("description", [{"ids": ["a", "a"]}, {"feature_names": ["Label"]}])
def test_what_a_table_would_change_is_refused(tmp_path, description):
    with pytest.raises(ValueError, match=r"write a .npz"):
        write_bags(Bags(np.ones((2, 3, 1)), **description), None, tmp_path / "bags.csv")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_failed_write_leaves_the_old_file(tmp_path, suffix):
    path = tmp_path / f"bags.{suffix}"
    path.write_text("old")
    loaders = [lambda: np.ones((1, 2)), lambda: np.full((1, 2), np.nan)]
    with pytest.raises(ValueError, match="NaN"):
        write_bags(Bags.from_loaders(loaders, [1, 1], 2), None, path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"offsets": [0, 1, 9]}, "offsets"),
        ({"offsets": [0, 0, 3]}, "Bag '0' is empty"),
        ({"y": ["a"]}, "1 labels for 2 bags"),
        ({"y": np.array(["a", None])}, "pickled"),
        ({"format_version": 99}, "Upgrade"),
    ],
)
def test_bad_archives(tmp_path, changes, message):
    np.savez(tmp_path / "bags.npz", **{"X": np.ones((3, 2)), "offsets": [0, 1, 3]} | changes)
    with pytest.raises(ValueError, match=message):
        read_bags(tmp_path / "bags.npz")


def test_large_sparse_bags_stay_sparse_in_an_archive(tmp_path):
    matrix = sparse.eye_array(900, 100_000, k=70_000, format="csr")
    write_bags(Bags.from_matrix(matrix, [0, 300, 900]), ["a", "b"], path := tmp_path / "bags.npz")
    assert path.stat().st_size < 200_000
    bags, y = read_bags(path)
    assert (bags.sparse != matrix).nnz == 0
    assert (bags.sizes.tolist(), y.tolist()) == ([300, 600], ["a", "b"])

    with np.load(path) as file:
        np.savez(tmp_path / "bad.npz", **dict(file) | {"X_shape": [900, 10]})
    with pytest.raises(ValueError, match="sparse matrix is damaged"):
        read_bags(tmp_path / "bad.npz")


def test_an_archive_that_declares_too_much_is_refused_unread(tmp_path):
    header = {"descr": "<f4", "fortran_order": False, "shape": (10**9, 10**4)}
    with zipfile.ZipFile(tmp_path / "bags.npz", "w") as archive:
        for name in ("X.npy", "offsets.npy"):
            with archive.open(name, "w") as member:
                np.lib.format.write_array_header_1_0(member, header)
    with pytest.raises(ValueError, match=r"40,000.0 GB"):
        read_bags(tmp_path / "bags.npz")
