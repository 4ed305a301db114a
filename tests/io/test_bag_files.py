"""One file per bag, a separate table of labels, and AnnData."""

import pickle

import h5py
import numpy as np
import pytest
import scipy.sparse

from bagwise import PoolingClassifier, read_bags, write_bags
from bagwise.reading.read import read_contents

IDS = ["001", "01", "TCGA.1.svs.x", "TCGA.2"]
SLIDES = [np.random.default_rng(n).normal(size=(n + 2, 5)).astype(np.float32) for n in range(4)]
TABLE = "case_id,slide_id,label\n07,001,a\n7,01,b\n07,TCGA.1.svs.x,a\n8,TCGA.2.svs,b\n"


def write_h5(path, **arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "slides").mkdir()
    for number, (id_, slide) in enumerate(zip(IDS, SLIDES, strict=True)):
        coords = [[number, 256 * row] for row in range(len(slide))]
        write_h5(folder / f"{id_}.h5", features=slide, coords=coords)
    (folder / "._001.h5").write_text("left by macOS")
    (folder / "README.txt").write_text("About these slides")
    return folder


@pytest.fixture
def read(folder, tmp_path):
    def read(table=TABLE, source=folder, **options):
        (tmp_path / "labels.csv").write_text(table)
        return read_contents(source, labels=tmp_path / "labels.csv", **options)

    return read


def test_slides_are_lazy_and_keep_ids_cases_and_coordinates(read, folder):
    contents = read()
    bags = pickle.loads(pickle.dumps(contents.bags))  # as a worker receives them
    assert (bags.ids.tolist(), contents.y.tolist()) == (IDS, ["a", "b", "a", "b"])
    assert bags.groups.tolist() == ["07", "7", "07", "8"]
    assert bags.split(bags.origins["y"])[1].tolist() == [0, 256, 512]
    assert not contents.warnings
    write_h5(folder / "01.h5", features=2 * SLIDES[1])
    np.testing.assert_array_equal(bags[1], 2 * SLIDES[1])


def test_every_mismatch_is_named(read, folder):
    write_h5(folder / "blank.h5", features=np.empty((0, 5)), coords=np.empty((0, 2)))
    contents = read(TABLE.replace("7,01,", "7,1,") + "9,lost,b\n")
    empty, no_file, no_label = contents.warnings
    assert empty.endswith("no patches: 'blank'.")
    assert no_file.endswith("no bag or file: '1', 'lost'.")
    assert no_label.endswith("no label: '01'.")
    assert contents.y.tolist() == ["a", "", "a", "b"]


def test_empty_cells_in_the_table_are_named(read, folder):
    write_h5(folder / "blank.h5", coords=np.empty((0, 2)))
    empty, no_id, no_label = read(TABLE.replace("01,b", "01,") + "9,,b\n").warnings
    assert empty.endswith("no patches: 'blank'.")
    assert no_id.endswith("an id: 'line 6'.")
    assert no_label.endswith("empty label: '01'.")


@pytest.mark.parametrize("header", ["case_id,slide_id,label", "id,slide,label", ",name,label"])
def test_numbered_cases_or_rows_are_not_taken_for_numbered_files(read, tmp_path, header):
    (source := tmp_path / "numbered").mkdir()
    for number, slide in enumerate(SLIDES):
        np.save(source / str(number), slide)
    contents = read(f"{header}\n0,3,d\n1,2,c\n2,1,b\n3,9,z\n", source)
    assert contents.y.tolist() == ["", "b", "c", "d"]


def test_linked_folders_are_followed_once(folder, tmp_path):
    (tmp_path / "more").mkdir()
    write_h5(tmp_path / "more/extra.h5", features=SLIDES[0])
    (folder / "more").symlink_to(tmp_path / "more")
    (folder / "again").symlink_to(folder)
    assert read_contents(folder).bags.ids.tolist() == [*IDS, "more/extra"]


def test_of_clams_folder_a_slide_without_an_h5_file_is_named(folder, tmp_path):
    folder.rename(tmp_path / "h5_files")
    (tmp_path / "pt_files").mkdir()
    for id_ in [*IDS, "late"]:
        (tmp_path / f"pt_files/{id_}.pt").touch()
    contents = read_contents(tmp_path)
    assert contents.bags.ids.tolist() == IDS
    assert contents.warnings == ("Left out, because it is not in h5_files: 'late'.",)


def test_slides_of_a_case_merge(read, tmp_path):
    contents = read(merge_groups=True)
    bags = contents.bags
    assert (bags.ids.tolist(), contents.y.tolist()) == (["07", "7", "8"], ["a", "b", "b"])
    assert bags.is_lazy
    np.testing.assert_array_equal(bags[0], np.vstack([SLIDES[0], SLIDES[2]]))
    assert bags.split(bags.origins["x"])[0].tolist() == [0] * 2 + [2] * 4
    write_bags(bags, contents.y, tmp_path / "merged.npz")
    copy, _ = read_bags(tmp_path / "merged.npz")
    np.testing.assert_array_equal(copy.instances, bags.instances)
    assert copy.origins["part"][:3].tolist() == ["001", "001", "TCGA.1.svs.x"]
    with pytest.raises(ValueError, match="'07' disagree on the label"):
        read(TABLE.replace("001,a", "001,b"), merge_groups=True)


@pytest.mark.parametrize(
    ("table", "options", "labels"),
    [
        ("001,a\n01,b\n", {}, ["a", "b", "", ""]),
        ("Name;Subtype\n/data/001.h5;a\n01;b\nTCGA.2;A \n", {}, ["a", "b", "", "a"]),
        (
            "bag,prediction,candidate,label\n001,novel,1,new\n01,b,,\nTCGA.2,b\n",
            {},
            ["new", "", "", ""],
        ),
        ("name,subtype,\n001,a,\n01,b,\n", {}, ["a", "b", "", ""]),
        ("name,remark,outcome\n001,x,a\n01,y,b\n", {}, ["a", "b", "", ""]),
        ("slide,grade,site\n001,1,x\n01,2,y\n", {"label_column": "grade"}, ["1", "2", "", ""]),
    ],
)
def test_tables_of_labels(read, table, options, labels):
    assert read(table, **options).y.tolist() == labels


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ("slide,label\n1,a\n", {}, "leading zeros"),
        ("slide,grade,site\n001,1,x\n", {}, "`label_column`"),
        ("slide,label\n001,a\n001.svs,b\n", {}, "'001' disagree"),
        (TABLE, {"label_column": "stage"}, "'stage'"),
        (TABLE, {"group_column": "site"}, "'site'"),
    ],
)
def test_bad_tables_of_labels(read, table, options, message):
    with pytest.raises(ValueError, match=f"labels.csv: .*{message}"):
        read(table, **options)


def test_labels_or_groups_alone_for_a_long_table(read, tmp_path):
    source = tmp_path / "bags.csv"
    source.write_text("bag,label,f\nx,1,0.5\ny,2,0.7\n")
    relabelled = read("bag,label\ny,new\n", source)
    assert (relabelled.y.tolist(), relabelled.bags.feature_names) == (["", "new"], ("f",))
    grouped = read("bag,patient\nx,p\ny,p\n", source)
    assert (grouped.y.tolist(), grouped.bags.groups.tolist()) == (["1", "2"], ["p", "p"])


def test_unlabelled_slides_merge_by_a_table_of_cases(read):
    contents = read("case_id,slide_id\nc,001\nc,01\n", merge_groups=True)
    assert (contents.y, contents.bags.sizes.tolist()) == (None, [5, 4, 5])


def test_a_bag_column_that_does_nothing_is_pointed_out(read, folder):
    assert "`merge_groups`" in read(bag_column="case_id").warnings[0]
    assert "no column 'case_id'" in read_contents(folder, bag_column="case_id").warnings[0]


def test_a_group_column_that_does_nothing_is_refused(folder):
    with pytest.raises(ValueError, match="`group_column`"):
        read_bags(folder, group_column="case_id")


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"coords": np.ones((3, 2))}, "odd.h5: .*extract features first"),
        ({"features": np.ones((3, 4))}, "'odd.h5' has 4"),
        ({"features": np.ones((3, 5)), "coords": np.ones((2, 2))}, "odd.h5: .*'coords'"),
        ({"vectors": np.ones((3, 5))}, "'vectors'.*`features_key`"),
    ],
)
def test_a_bad_slide_is_named(folder, arrays, message):
    write_h5(folder / "odd.h5", **arrays)
    with pytest.raises(ValueError, match=message):
        read_bags(folder)


def test_a_slide_that_declares_too_much_is_refused(folder):
    with h5py.File(folder / "huge.h5", "w") as file:
        file.create_dataset("features", (10**12, 5), "f4", chunks=(10, 5))
    with pytest.raises(ValueError, match=r"huge.h5: .*GB of memory"):
        read_bags(folder)


def test_npy_files_in_class_folders(tmp_path):
    for name, slide in zip(["a/1", "a/2", "b/1", "b/2"], SLIDES, strict=True):
        (tmp_path / name[0]).mkdir(exist_ok=True)
        np.save(tmp_path / name, slide[None])
    contents = read_contents(tmp_path)
    assert contents.y.tolist() == ["a", "a", "b", "b"]
    np.testing.assert_array_equal(contents.bags.instances, np.vstack(SLIDES))
    (tmp_path / "a/3.npy").write_bytes((tmp_path / "a/1.npy").read_bytes().replace(b"}", b"\0", 1))
    with pytest.raises(ValueError, match=r"3.npy: .*not a whole"):
        read_bags(tmp_path)
    np.save(tmp_path / "a/3", np.array([{}]))
    with pytest.raises(ValueError, match=r"3.npy: .*pickled"):
        read_bags(tmp_path)


def test_pt_files_hold_tensors_or_arrays_and_run_no_code(tmp_path):
    torch = pytest.importorskip("torch")
    torch.save(torch.tensor(SLIDES[0], requires_grad=True), tmp_path / "0.pt")
    torch.save(SLIDES[1], tmp_path / "1.pt")
    torch.save({"features": torch.tensor(SLIDES[2]).bfloat16(), "name": "x"}, tmp_path / "2.pt")
    torch.save(SLIDES[3], tmp_path / "3.pt", _use_new_zipfile_serialization=False)
    np.testing.assert_allclose(read_bags(tmp_path)[0].instances, np.vstack(SLIDES), rtol=0.01)

    class MakesAFile:
        def __reduce__(self):
            return open, (str(tmp_path / "made"), "w")

    torch.save(MakesAFile(), tmp_path / "4.pt")
    with pytest.raises(ValueError, match=r"4.pt: .*without running code"):
        read_bags(tmp_path)
    assert not (tmp_path / "made").exists()
    for content in (b"", b"not a tensor", (tmp_path / "0.pt").read_bytes()[:300]):
        (tmp_path / "4.pt").write_bytes(content)
        with pytest.raises(ValueError, match=r"4.pt: "):
            read_bags(tmp_path)


def test_anndata(tmp_path):
    anndata = pytest.importorskip("anndata")
    X = np.random.default_rng(0).poisson(1, size=(6, 3)).astype(np.float32)
    cells = anndata.AnnData(scipy.sparse.csr_matrix(X))
    cells.var_names = ["CD3", "CD4", "CD8"]
    cells.obs["sample"], cells.obs["donor"] = ["01", "1"] * 3, ["d"] * 6
    cells.obs["disease"] = ["yes", "no"] * 3
    cells.obsm["X_pca"], cells.obsm["spatial"] = X[:, :2] / 2, np.arange(12).reshape(6, 2)
    cells.layers["log"] = np.log1p(X)
    cells.write_h5ad(tmp_path / "cells.h5ad")
    bags, y = read_bags(tmp_path / "cells.h5ad", label_column="disease", transform="none")
    assert (bags.ids.tolist(), y.tolist()) == (["01", "1"], ["yes", "no"])
    assert (bags.feature_names, bags.groups.tolist()) == (("CD3", "CD4", "CD8"), ["d", "d"])
    assert bags.origins["x"].tolist() == [0, 4, 8, 2, 6, 10]
    np.testing.assert_array_equal(bags[1], X[1::2])
    reduced, _ = read_bags(tmp_path / "cells.h5ad", features_key="X_pca")
    np.testing.assert_array_equal(reduced[0], X[::2, :2] / 2)
    logged, _ = read_bags(tmp_path / "cells.h5ad", features_key="log")
    again, _ = read_bags(tmp_path / "cells.h5ad", model=PoolingClassifier().fit(logged, y))
    np.testing.assert_array_equal(again[0], np.log1p(X[::2]))
    with pytest.raises(ValueError, match="'X_pca'"):
        read_bags(tmp_path / "cells.h5ad", features_key="X_umap")
