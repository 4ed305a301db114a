"""ARFF, KEEL, C4.5 and MATLAB files: small ones made here, and the published ones."""

import h5py
import numpy as np
import pytest
import scipy.io
import scipy.sparse

from bagwise import PoolingClassifier, read_bags
from bagwise.reading.read import read_contents

BAGS = [[[1.5, 0], [3, 4]], [[5, 6.5]], [[0, 8], [9, 7], [2, 2]]]
FLAT = "a,1.5,0,1\na,3,4,1\nb,5,6.5,0\nc,0,8,1\nc,9,7,1\nc,2,2,1\n"
RELATIONAL = """% a comment
@RELATION demo
@ATTRIBUTE 'the id' {a, b,
  c}
@attribute bag relational
  @attribute f1 numeric
  @attribute "f 2" real
@end bag
@attribute active {0,1}
@data
a,"1.5,0\\n3,4",1
b, '5, 6.5', 0, {2.0}
'c',"0,8\\n9,7\\n2,2\\n",1
"""
FLAT_HEADER = """@relation demo
@attribute molecule{a,b,c}
@attribute f1 real [0, 9]
@attribute f2 real[0,8]
@attribute kind {0, 1}
"""
TEXTS = {
    "relational.arff": RELATIONAL,
    "broken_lines.arff": RELATIONAL.replace("\\n", "\r\n"),
    "sparse_bags.arff": RELATIONAL.replace("1.5,0\\n", "{0 1.5}\\n"),
    "flat.arff": f"{FLAT_HEADER}@data\n{FLAT}",
    "sparse.arff": f"{FLAT_HEADER}@data\n" + FLAT.replace("a,1.5,0,1", "{1 1.5, 3 1}"),
    "keel.dat": f"{FLAT_HEADER}@inputs molecule, F1, f2,\n@outputs kind\n@data\n{FLAT}",
    "comments.arff": f"{FLAT_HEADER}@data % it's here\n" + FLAT.replace("4,1", "4,1 % checked"),
    "padded.arff": f"{FLAT_HEADER}@data\n" + FLAT.replace("\n", ",\n") + ",,,,\n\x1a",
    "unnamed.data": FLAT.replace("\n", ".\n"),
}


def assert_bags(contents, labels=("1", "0", "1")):
    assert [bag.tolist() for bag in contents.bags] == BAGS
    assert contents.y.tolist() == list(labels)


@pytest.fixture
def read(tmp_path):
    def read(name, text, **options):
        (tmp_path / name).write_bytes(text.encode())
        return read_contents(tmp_path / name, **options)

    return read


@pytest.mark.parametrize("name", TEXTS)
def test_text_formats(read, name):
    contents = read(name, TEXTS[name])
    assert_bags(contents)
    assert contents.bags.ids.tolist() == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("3,4", "3,?", r"'f 2' in line 11 \(bag 'a'\)"),
        ("3,4", "3", "bag 'a' in line 11 has 1 value"),
        ("'5, 6.5'", "''", "Bag 'b' in line 12 is empty"),
        ("@data", "", "Line 11 is not part of an ARFF header"),
    ],
)
def test_bad_arff(read, old, new, message):
    with pytest.raises(ValueError, match=message):
        read("bad.arff", RELATIONAL.replace(old, new))


def test_nominal_features_become_indicators(read):
    header = RELATIONAL[: RELATIONAL.index("@data")].replace("numeric", "{sun,rain,snow,}")
    contents = read("weather.arff", header + '@data\na,"rain,2\\nsun,3",?\n')
    assert contents.bags.feature_names == ("f1=sun", "f1=rain", "f1=snow", "f 2")
    assert contents.bags[0].tolist() == [[0, 1, 0, 2], [1, 0, 0, 3]]
    assert contents.y.tolist() == [""]


def test_a_yes_or_no_feature_before_the_class_is_no_label(read):
    header = FLAT_HEADER.replace("real[0,8]", "{0,1}")
    contents = read("x.arff", header + "@data\na,0.5,0,1\na,0.7,1,1\nb,0.2,1,0\n")
    assert (contents.bags.feature_names, contents.y.tolist()) == (("f1", "f2"), ["1", "0"])


def test_arff_without_bags_is_refused(read):
    with pytest.raises(ValueError, match="'f1', holds measurements"):
        read("x.arff", "@attribute f1 real\n@attribute f2 real\n@data\n5.1,2\n5.1,3\n")


def test_multilabel_arff(read, tmp_path):
    text = RELATIONAL.replace("@data", "@attribute toxic {0,1}\n@data")
    text = text.replace('4",1', '4",1,1').replace("0, {", "0, 1, {").replace('n",1', 'n",1,0')
    single = read("multi.arff", text, single_label=True)
    assert (single.bags.ids.tolist(), single.y.tolist()) == (["b", "c"], ["toxic", "active"])
    assert_bags(read("multi.arff", text, label_column="toxic"), "110")
    with pytest.raises(ValueError, match=r"2 have one label.*`single_label`.*'active', 'toxic'"):
        read_bags(tmp_path / "multi.arff")


def test_c45_with_instance_ids_and_instance_labels(read, tmp_path):
    names = "| About\n0,1.\nbag_id: a,b,c.\ninstance_id: 1,2,3,4,5,6\nw: ignore.\n"
    (tmp_path / "x.names").write_text(names + "f1: continuous scale=0.1.\nf2: continuous.\n")
    rows = [line.replace(",", f",{n},0.{n},", 1) for n, line in enumerate(FLAT.splitlines(), 1)]
    contents = read("x.data", ".\n".join(rows).replace("3,4,1", "3,4,0"))
    assert_bags(contents)
    assert "labels instances" in contents.warnings[-1]


@pytest.mark.parametrize("row", ['"{}","{}","{}","{}."', "{},{},{},{}.,\n,,,,"])
def test_c45_after_a_spreadsheet(read, tmp_path, row):
    (tmp_path / "x.names").write_text("0,1.\nbag: a,b,c.\nf1: continuous.\nf2: continuous.\n")
    assert_bags(read("x.data", "\n".join(row.format(*line.split(",")) for line in FLAT.split())))
    with pytest.raises(ValueError, match="separated by commas, and this starts with 'a;1"):
        read("x.data", FLAT.replace(",", ";"))


def test_c50_may_declare_its_class_in_any_place(read, tmp_path):
    names = "kind.\nbag: label.\nkind: 0,1.\nf1: continuous.\nf2: continuous.\n"
    (tmp_path / "x.names").write_text(names)
    rows = ("{0},{3},{1},{2}".format(*line.split(",")) for line in FLAT.split())
    assert_bags(read("x.data", "\n".join(rows)))


def test_a_class_that_is_not_declared_is_named(read):
    (warning,) = read("x.arff", TEXTS["flat.arff"].replace("6.5,0", "6.5,O")).warnings
    assert "'kind' holds 'O', first in line 9" in warning


def cell(values, shape=(-1, 1)):
    cells = np.empty(len(values), object)
    for position, value in enumerate(values):
        cells[position] = (
            value if isinstance(value, str | scipy.sparse.sparray) else np.atleast_2d(value)
        )
    return cells.reshape(shape)


def save_v73(path, variables):
    """Write as MATLAB does: axes reversed, cells as references, text as UTF-16 code units."""

    def put(group, name, value):
        if isinstance(value, dict):
            item = group.create_group(name)
            for field, member in value.items():
                put(item, field, member)
        elif scipy.sparse.issparse(value):
            item = group.create_group(name)
            item.update({"data": value.data, "ir": value.indices, "jc": value.indptr})
            item.attrs["MATLAB_sparse"] = value.shape[0]
        elif (array := np.atleast_2d(value)).dtype.kind == "U":
            rows = [[ord(letter) for letter in text] for text in array.ravel()]
            item = group.create_dataset(name, data=np.array(rows, "u2").T)
            item.attrs["MATLAB_class"] = np.bytes_("char")
        elif array.dtype.kind == "O":
            item = group.create_dataset(name, array.T.shape, h5py.ref_dtype)
            store = group.file.require_group("#refs#")
            for index, member in np.ndenumerate(array.T):
                item[index] = put(store, str(len(store)), member).ref
        else:
            item = group.create_dataset(name, data=array.T)
        return item

    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            put(file, name, value)


MATRIX, BAG_IDS = np.vstack(BAGS), np.array([1, 1, 2, 3, 3, 3])
LABEL_LISTS = cell([np.array(["0", "1"]), 0.5, 0, "crisp", "millab", 1, 0, 0], (2, 4))
LABEL_LISTS[0, 0] = np.array(["0", "1"])
LAYOUTS = {
    "column": {"bags": cell(BAGS), "labels": [1, 0, 1]},
    "row": {"B": cell(BAGS, (1, -1)), "y": [[1.0], [0.0], [1.0]], "order": [3, 1, 2]},
    "instances in columns": {"bags": cell([np.transpose(b) for b in BAGS]), "label": cell("101")},
    "pairs": {"data": np.hstack([cell(BAGS), cell([1, 0, 1])])},
    "pairs in rows": {"data": np.hstack([cell(BAGS), cell([1, 0, 1])]).T},
    "instance labels": {"bags": cell(BAGS), "labels": cell([[0, 1], [0], [1, 0, 0]])},
    "one-hot": {"bags": cell(BAGS), "target": [[-1, 1, -1], [1, -1, 1]], "class_name": cell("01")},
    "andrews": {
        "features": scipy.sparse.csc_array(MATRIX),
        "bag_ids": BAG_IDS,
        "labels": scipy.sparse.csc_array([[1.0, 0, 0, 1, 1, 1]]),
    },
    "label per bag": {"X": MATRIX.T, "bag_ids": 10 - BAG_IDS, "y": [1, 0, 1]},
    "prtools": {
        "x": {
            "data": MATRIX,
            "nlab": np.array([[2, 2, 1, 2, 1, 2]]).T,
            "lablist": LABEL_LISTS,
            "ident": {"ident": np.arange(6), "milbag": BAG_IDS[:, None]},
        }
    },
}


@pytest.mark.parametrize("save", [scipy.io.savemat, save_v73])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_matlab_layouts(tmp_path, save, layout):
    save(tmp_path / "x.mat", LAYOUTS[layout])
    assert_bags(read_contents(tmp_path / "x.mat"))


def test_matlab_struct_array(tmp_path):
    rows = [
        (np.array(b), n, [0] * len(b), y) for b, n, y in zip(BAGS, "abc", [1, 0, 1], strict=True)
    ]
    fields = [(name, object) for name in ("instance", "name", "inst_label", "label")]
    scipy.io.savemat(tmp_path / "x.mat", {"bags": np.array(rows, fields)})
    contents = read_contents(tmp_path / "x.mat")
    assert_bags(contents)
    assert contents.bags.ids.tolist() == ["a", "b", "c"]


def test_matlab_asks_where_it_cannot_know(tmp_path):
    path, equal = tmp_path / "x.mat", cell(np.arange(30).reshape(3, 2, 5))
    parts = {"train_bags": cell(BAGS), "train_target": [1, 0, 1], "test_target": [0, 0, 1]}
    scipy.io.savemat(path, parts | {"test_bags": equal})
    with pytest.raises(ValueError, match="`features_key`"):
        read_contents(path)
    assert_bags(read_contents(path, features_key="train_bags"))
    with pytest.raises(ValueError, match="no labels 'grade'"):
        read_contents(path, features_key="train_bags", label_column="grade")
    assert "`transpose`" in read_contents(path, features_key="test_bags").warnings[0]
    assert read_contents(path, features_key="test_bags", transpose=True).bags.n_features == 2


@pytest.mark.parametrize("save", [scipy.io.savemat, save_v73])
@pytest.mark.parametrize("share", [0.1, 0.5, 0.9])
def test_a_matlab_file_that_is_cut_short_is_refused(tmp_path, save, share):
    save(path := tmp_path / "x.mat", LAYOUTS["column"])
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(ValueError, match=r"x.mat: It is not a (whole )?MATLAB file"):
        read_contents(path)


@pytest.mark.parametrize("marked_rows", [slice(None), slice(1)])
def test_a_last_column_of_labels_is_dropped_at_fit_and_predict(tmp_path, marked_rows):
    rng = np.random.default_rng(0)
    bags, y = [np.c_[rng.normal(size=(n, 2)), np.zeros(n)] for n in range(2, 12)], [0, 1] * 5
    for bag, label in zip(bags, y, strict=True):
        bag[marked_rows, -1] = label
    scipy.io.savemat(tmp_path / "all.mat", {"bags": cell(bags), "y": y})
    training = read_contents(tmp_path / "all.mat")
    assert training.bags.n_features == 2
    assert "repeats the label" in training.warnings[0]
    assert read_contents(tmp_path / "all.mat", keep_columns=[3]).bags.n_features == 3
    model = PoolingClassifier().fit(training.bags, training.y)
    scipy.io.savemat(tmp_path / "few.mat", {"bags": cell(bags[:4:2]), "y": y[:4:2]})
    assert read_contents(tmp_path / "few.mat", model=model).bags.n_features == 2


@pytest.mark.parametrize("save", [scipy.io.savemat, save_v73])
def test_wide_sparse_bags_stay_sparse(tmp_path, monkeypatch, save):
    monkeypatch.setenv("BAGWISE_MEMORY_GB", "0.2")
    matrix = scipy.sparse.eye_array(900, 100_000, k=70_000, format="csr")
    ids = np.arange(900.0) % 3 + 1
    bags = [matrix[start::3] for start in range(3)]
    for variables in (
        {"features": matrix.tocsc(), "bag_ids": ids},
        {"features": matrix.T.tocsc(), "bag_ids": ids},
        {"bags": cell([bag.tocsc() for bag in bags])},
    ):
        save(tmp_path / "x.mat", variables)
        assert (read_contents(tmp_path / "x.mat").bags.sparse != scipy.sparse.vstack(bags)).nnz == 0


def test_a_wide_sparse_matrix_of_booleans_is_read(tmp_path, monkeypatch):
    monkeypatch.setenv("BAGWISE_MEMORY_GB", "0.5")
    matrix = scipy.sparse.eye_array(900, 100_000, k=70_000, format="csc") > 0
    scipy.io.savemat(tmp_path / "x.mat", {"features": matrix, "bag_ids": np.arange(900) // 300})
    assert (read_contents(tmp_path / "x.mat").bags.sparse != matrix).nnz == 0


@pytest.mark.parametrize("save", [scipy.io.savemat, save_v73])
def test_a_damaged_sparse_index_is_refused(tmp_path, save):
    matrix = scipy.sparse.csc_array(MATRIX)
    matrix.indices[-1] = 10**9
    for variables in {"features": matrix, "bag_ids": BAG_IDS}, {"bags": cell([matrix, matrix])}:
        save(tmp_path / "x.mat", variables)
        with pytest.raises(ValueError, match="damaged sparse matrix"):
            read_contents(tmp_path / "x.mat")


@pytest.mark.parametrize("save", [scipy.io.savemat, save_v73])
def test_a_huge_sparse_matrix_is_refused(tmp_path, save):
    huge = scipy.sparse.csc_array(([1.0], ([0], [0])), (2 * 10**9, len(MATRIX)))
    save(tmp_path / "x.mat", {"features": huge, "bag_ids": BAG_IDS})
    with pytest.raises(ValueError, match="GB of memory"):
        read_contents(tmp_path / "x.mat")


@pytest.mark.parametrize(
    ("name", "is_rescaled"),
    [
        ("musk1_relational.arff", False),
        ("musk1_flat.arff", False),
        ("clean1.data", False),
        ("musk1_headerless.csv", False),
        ("musk1_prtools.mat", False),
        ("musk1_cells.mat", True),
        ("musk1_andrews.mat", True),
    ],
)
def test_published_musk1(shared_data, name, is_rescaled):
    contents = read_contents(shared_data / "files" / name)
    bags = contents.bags
    assert (len(bags), bags.n_instances, bags.n_features) == (92, 476, 166)
    assert np.isin(contents.y, ["1", "positive"]).sum() == 47
    if not is_rescaled:
        np.testing.assert_array_equal(bags.instances, np.load(shared_data / "bags/musk1.npz")["X"])


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("reuters_multilabel.mat", (2000, 7119, 243, 1701)),
        ("birds_multilabel.arff", (257, 2062, 38, 91)),
    ],
)
def test_published_multilabel_files(shared_data, name, counts):
    path = shared_data / "files" / name
    bags, single = read_bags(path, label_column=1)[0], read_bags(path, single_label=True)[0]
    assert (len(bags), bags.n_instances, bags.n_features, len(single)) == counts


@pytest.mark.parametrize(
    ("name", "message"),
    [("musk1_classdef.mat", "export plain arrays"), ("slide_coords_only.h5", "extract features")],
)
def test_published_files_that_cannot_be_read(shared_data, name, message):
    with pytest.raises(ValueError, match=message):
        read_bags(shared_data / "files" / name)
