"""Cohorts as other tools write them: folders, clinical tables, AnnData and tables of documents."""

import h5py
import numpy as np
import pytest
import xlsxwriter

from bagwise import PoolingClassifier, read_bags, write_bags
from bagwise.io.annotated import add_to_obs
from bagwise.reading.read import read_contents

FEATURES = np.random.default_rng(100).normal(size=(4, 3, 5)).astype(np.float32)
PLACES = np.arange(6).reshape(3, 2)
SLIDES = ["P1-a", "P1-b", "P10-a", "P2_x"]


@pytest.fixture
def put(tmp_path):
    def put(name, content=None, attributes=(), **arrays):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            path.write_text(content)
        elif path.suffix == ".h5":
            with h5py.File(path, "w") as file:
                file.update(arrays)
                for key, values in dict(attributes).items():
                    file[key].attrs.update(values)
        else:
            (np.savez if path.suffix == ".npz" else np.save)(path, content)
        return path

    return put


@pytest.fixture
def slides(put, tmp_path):
    for name, features in zip(SLIDES, FEATURES, strict=True):
        put(f"slides/{name}.npy", features)
    return tmp_path / "slides"


def test_clams_cohorts_are_read_once_with_the_level_0_patch_size(put, tmp_path):
    for n, cohort in enumerate("aabb"):
        put(f"{cohort}/h5_files/s{n}.h5", features=FEATURES[n], coords=PLACES)
        put(f"{cohort}/pt_files/s{n}.pt", "never opened")
        patching = {
            "patch_size": 256,
            "patch_level": 1,
            "downsample": [4.0001, 4.0] if n else [2, 2],
        }
        put(f"{cohort}/patches/s{n}.h5", attributes={"coords": patching}, coords=PLACES)
    contents = read_contents(tmp_path)
    assert (contents.bags.ids[-1], contents.y.tolist()) == ("b/s3", list("aabb"))
    assert contents.bags.origins["patch_size"].tolist() == [512] * 3 + [1024] * 9


def test_tridents_job_folder(put, tmp_path):
    attributes = {"coords": {"patch_size": 256, "patch_size_level0": 512}}
    for n in range(2):
        put(f"20x/patches/s{n}_patches.h5", attributes=attributes, coords=PLACES)
        put(f"20x/features_uni/s{n}.npy", FEATURES[n])
    bags, _ = read_bags(tmp_path)
    assert (bags.ids.tolist(), bags.provenance) == (["s0", "s1"], {"patch_size": 512})
    assert bags.origins["y"].tolist() == [1, 3, 5] * 2
    put("20x/slide_features_titan/s0.h5", features=FEATURES[0, 0], coords=PLACES)
    with pytest.raises(ValueError, match="'20x/features_uni', '20x/slide_features_titan'"):
        read_bags(tmp_path)
    assert read_bags(tmp_path / "20x/slide_features_titan")[0].sizes.tolist() == [1]


def test_torchmils_folders_and_split(put, tmp_path):
    for n in range(4):
        for folder, content in {
            "features/features_UNI": FEATURES[n],
            "labels": [n % 2],
            "patch_labels": np.zeros(3),
            "coords": PLACES + n,
        }.items():
            put(f"patches_512/{folder}/s{n}.npy", content)
    put("splits.csv", "bag_name,split\ns0,train\ns1,train\ns2,test\ns3,test\n")
    contents = read_contents(tmp_path, subset="test")
    assert (contents.bags.ids.tolist(), contents.y.tolist()) == (["s2", "s3"], ["0", "1"])
    assert contents.bags.origins["x"].tolist() == [2, 4, 6, 3, 5, 7]


def test_slideflows_coordinates_and_folders_of_train_and_test(put, tmp_path):
    for n, folder in enumerate(["train/a", "train/b", "test/a", "test/b"]):
        put(f"{folder}/s.npy", FEATURES[n])
        put(f"{folder}/s.index.{'npz' if n else 'npy'}", PLACES + n)
    contents = read_contents(tmp_path, subset="train")
    assert (contents.y.tolist(), contents.bags.provenance["centred"]) == (["a", "b"], True)
    assert contents.bags.origins["x"].tolist() == [0, 2, 4, 1, 3, 5]


def test_a_tensor_of_three_axes(put, tmp_path):
    put("regions.h5", features=FEATURES, coords=np.arange(8).reshape(4, 2))
    put("squeezed.npy", FEATURES[0].reshape(3, 5, 1, 1))
    bags = read_contents(tmp_path).bags
    np.testing.assert_array_equal(bags.instances, np.vstack([*FEATURES, FEATURES[0]]))
    assert bags.origins["x"][:6].tolist() == [0, 0, 0, 2, 2, 2]


def test_features_of_another_encoder_are_refused(put, tmp_path):
    for n in range(4):
        put(f"old/{n}.h5", attributes={"features": {"encoder": "uni"}}, features=FEATURES[n])
    put("new/0.h5", attributes={"/": {"extractor": "conch-0123abcd"}}, feats=FEATURES[0])
    model = PoolingClassifier().fit(read_bags(tmp_path / "old")[0], [0, 1, 0, 1])
    write_bags(read_bags(tmp_path / "new")[0], None, tmp_path / "new.npz")
    for source in ("new", "new.npz"):
        with pytest.raises(ValueError, match=r"'conch'.*'uni'"):
            model.predict(read_bags(tmp_path / source)[0])
    with pytest.raises(ValueError, match=r"different encoders.*'new/0'"):
        read_bags(tmp_path)


def test_one_run_names_every_bad_file(put, slides):
    put("slides/nan.npy", np.full((2, 5), np.nan))
    put("slides/zinf.npy", np.full((2, 5), np.inf))
    with pytest.raises(ValueError, match=r"(?s)nan.npy: It has NaN.*zinf.npy: It has infinity"):
        read_bags(slides)[0].load()
    put("slides/cut.npy", "")
    put("slides/void.npy", np.empty((0, 5)))
    put("slides/wide.npy", np.ones((2, 6)))
    with pytest.raises(ValueError, match=r"(?s)5 of the 9 files.*cut.*nan.*void.*wide.*zinf"):
        read_bags(slides)


def test_one_table_for_each_bag(put, tmp_path):
    put("a/1.csv", ",coord_x,u,v\n0,5,0.5,1\n1,6,1.5,2\n")
    put("a/2.tsv", "\tcoord_x\tv\tu\n0\t7\t3\t2.5\n")
    put("b/1.csv", ",coord_x,u,v\n0,8,3.5,4\n")
    put("index.csv", "path,label\na/1.csv,0\n")
    contents = read_contents(tmp_path)
    assert (contents.y.tolist(), contents.bags.origins["x"].tolist()) == (list("aab"), [5, 6, 7, 8])
    assert contents.bags.instances.tolist() == [[0.5, 1], [1.5, 2], [2.5, 3], [3.5, 4]]
    put("b/2.csv", ",coord_x,u,v\n0,8,3.5,\n1,8,3.5,1\n")
    with pytest.raises(ValueError, match=r"'v' in line 2 \(bag 'b/2'\)"):
        read_bags(tmp_path)
    put("b/3.csv", ",coord_x,u,w\n0,8,3.5,1\n")
    with pytest.raises(ValueError, match=r"b/3.csv: .*'v', 'w'"):
        read_bags(tmp_path)


def test_the_miproblems_layout(put, tmp_path):
    put("data.csv", "1\t2\t3\n4\t5\t6\n")
    put("bagids.csv", "1\n1\n2\n")
    put("labels.csv", "0\n1\n0\n")
    contents = read_contents(tmp_path)
    assert (contents.bags[0].tolist(), contents.y.tolist()) == ([[1, 4], [2, 5]], ["1", "0"])


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        ("", "'b 1'\t1\t2\tx%one\n'b 2'\t3\t4\ty\nb3\t5\t6\t?"),
        ("@inputs id, u real, v\n@outputs class\n", "'b 1',1,2,x\n'b 2',\t3,4,y\nb3,5,6,<null>"),
    ],
)
def test_tabs_comments_and_keels_marks(put, header, rows):
    declared = "".join(
        f"@attribute {a}\n" for a in ("id string", "u real", "v real", "class {x,y}")
    )
    bags, y = read_bags(put("a.arff", f"@relation r\n{declared}{header}@data\n{rows}\n"))
    assert (bags.ids.tolist(), y.tolist()) == (["b 1", "b 2", "b3"], ["x", "y", ""])
    assert bags.instances.tolist() == [[1, 2], [3, 4], [5, 6]]


def test_patients_reach_their_slides_by_prefix(put, slides):
    table = put("t.tsv", "case_id\tcase_submitter_id\tlabel\nu1\tP1\ta\nu2\tP2\t'--\nu1\tP1\ta\n")
    contents = read_contents(slides, labels=table)
    assert contents.y.tolist() == ["a", "a", "", ""]
    assert contents.bags.groups.tolist() == ["u1", "u1", "bag P10-a", "u2"]


@pytest.mark.parametrize("step", [1, -1])
def test_patients_reach_their_slides_through_another_table(put, slides, step):
    tables = [
        put("patients.csv", "PATIENT,sex,label\n1,f,a\n2,m,b\n3,m,[Not Available]\n"),
        put(
            "slides.csv",
            "PATIENT,wsi\n2,P1-a.svs\n1,P1-b.svs\n2,P10-a.svs\n3,P2_x.svs\n4,NA\n5,NA\n",
        ),
    ]
    contents = read_contents(slides, labels=tables[::step])
    assert (contents.y.tolist(), contents.bags.groups.tolist()) == (
        ["b", "a", "b", ""],
        list("2123"),
    )
    assert contents.bag_columns["sex"].tolist() == list("mfmm")


def test_a_spare_column_of_the_slides_is_not_the_label_of_the_patients(put, slides):
    tables = [
        put("s.csv", "slide,patient,stain\nP1-a,x,he\n"),
        put("p.csv", "patient,msi,braf\nx,0,1\n"),
    ]
    with pytest.raises(ValueError, match="`label_column`: 'patient', 'msi', 'braf'"):
        read_bags(slides, labels=tables)
    assert read_contents(slides, labels=tables, label_column="braf").y[0] == "1"


def test_stamps_coordinates_are_microns(put):
    attributes = {"/": {"unit": "um", "tile_size_um": 256.0}}
    bags, _ = read_bags(put("s.h5", attributes=attributes, feats=FEATURES[0], coords=PLACES))
    assert bags.provenance == {"unit": "um", "patch_size_um": 256}


def test_numbered_patients_are_not_taken_for_numbered_bags(put):
    data = put("bags.csv", "bag,patient,u\n1,2,0.5\n2,1,0.7\n3,1,0.2\n")
    table = put("labels.csv", "patient_id,label\n1,a\n2,b\n")
    assert read_contents(data, labels=table).y.tolist() == ["b", "a", "a"]


def test_tables_of_two_cohorts_add_up_but_may_not_disagree(put, slides):
    tables = [
        put("1.csv", "slide,label\nP1-a,Yes\nP1-b,Yes\n"),
        put("2.csv", "file,class\nP2_x,yes\n"),
    ]
    assert read_contents(slides, labels=tables).y.tolist() == ["Yes", "Yes", "", "Yes"]
    with pytest.raises(ValueError, match=r"3.csv: It labels 'P1-a' 'no'"):
        read_contents(slides, labels=[*tables, put("3.csv", "slide,label\nP1-a,no\n")])


def test_an_id_that_fits_two_files_is_explained(put, tmp_path):
    put("slides/5x/s.npy", FEATURES[0]), put("slides/20x/s.npy", FEATURES[0])
    with pytest.raises(ValueError, match=r"matches two files.*'20x/s', '5x/s'"):
        read_bags(tmp_path / "slides", labels=put("labels.csv", "slide,label\ns,a\n"))


def test_sheets_and_errors_of_a_label_workbook(slides, tmp_path):
    sheets = {
        "Slides": [["slide", "patient"], ["P1-a", "x"], ["P2_x", "y"]],
        "Patients": [["patient", "label"], ["x", "a"], ["y", "b"]],
        "Broken": [["slide", "label"], ["P1-a", "a"]],
    }
    with xlsxwriter.Workbook(path := tmp_path / "clinical.xlsx") as workbook:
        for name, rows in sheets.items():
            sheet = workbook.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
        sheet.write_formula("B2", "=1/0", value="#DIV/0!")
    contents = read_contents(slides, labels=path, labels_sheet=["Patients", "Slides"])
    assert contents.y.tolist() == ["a", "", "", "b"]
    with pytest.raises(ValueError, match="label in row 2 is the spreadsheet error #DIV/0!"):
        read_bags(slides, labels=path, sheet="Broken")


def test_a_label_table_has_its_own_encoding_and_no_features(slides, tmp_path):
    (table := tmp_path / "t.csv").write_text(
        "slide,age,diagnosis\nP1-a,3,bénin\n", encoding="cp1252"
    )
    with pytest.raises(ValueError, match="`labels_encoding`"):
        read_bags(slides, labels=table)
    contents = read_contents(slides, labels=table, labels_encoding="cp1252")
    assert contents.y[0] == "bénin"
    assert "Took column 'diagnosis' as the label" in contents.warnings[0]
    with pytest.raises(ValueError, match=r"`keep_columns`.*'age'"):
        read_bags(slides, labels=table, labels_encoding="cp1252", keep_columns="age")


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("form", ["memory", "h5ad", "backed", "zarr"])
def test_anndata_in_every_form(put, tmp_path, form):
    anndata = pytest.importorskip("anndata")
    cells = anndata.AnnData(X := FEATURES.reshape(12, 5))
    cells.var_names, cells.obs_names = list("ABCDE"), [f"cell{n}" for n in range(12)]
    cells.obs["sample"], cells.obs["donor"] = list("wxyz") * 3, list("pq") * 6
    cells.obs["label"] = ["T"] * 6 + ["B"] * 6
    cells.raw = cells
    source = cells = cells[:, :2].copy()
    if form != "memory":
        source = tmp_path / ("cells.zarr" if form == "zarr" else "cells.h5ad")
        (cells.write_zarr if form == "zarr" else cells.write_h5ad)(source)
        source = anndata.read_h5ad(source, backed="r") if form == "backed" else source
    table = put("donors.csv", "donor_id,label\np,ill\nq,well\n")
    bags, y = read_bags(source, labels=table, ignore_columns="label", features_key="raw")
    assert (y.tolist(), bags[1].tolist()) == (["ill", "well"] * 2, X[1::4].tolist())
    assert read_bags(source, model=PoolingClassifier().fit(bags, y))[0].n_features == 5
    add_to_obs(shuffled := cells[::-1].copy(), bags[:3], [bag[:, 0] for bag in bags[:3]])
    expected = np.where(np.arange(12) % 4 == 3, np.nan, X[:, 0])
    np.testing.assert_array_equal(shuffled.obs["score"], expected[::-1])
    model = PoolingClassifier().fit(bags.replace(feature_names=list("ABCDE")), y)
    with pytest.raises(ValueError, match=r"lacks 3 of the 5 .*'C', 'D', 'E'"):
        model.predict(read_bags(source, ignore_columns="label")[0])


def test_a_table_of_titles_and_abstracts(put):
    rows = [
        "record_id,year,Title,Abstract,label,split",
        "7,2001,Soil fungi,Fungi fell in dry soil.,a,train",
        "8,2002,Sorting networks,,b,train",
        "9,2003,,,b,train",
        "10,2004,Dry roots,Networks of fungi feed dry roots.,a,train",
        "11,2005,Zebra stripes,Zebra stripes differ.,b,test",
    ]
    path = put("papers.csv", "\n".join(rows))
    contents = read_contents(path, encoder="tfidf", subset="train")
    bags = contents.bags
    assert (bags.ids.tolist(), bags.sizes.tolist()) == (["7", "8", "10"], [2, 1, 2])
    assert contents.warnings == ("Left out 1 document with no text: '9'.",)
    assert "zebra" not in bags.encoder.vocabulary_
    model = PoolingClassifier().fit(bags, contents.y)
    assert len(model.predict(read_contents(path, model=model).bags)) == 4
    with pytest.raises(ValueError, match="no column holds text"):
        read_bags(put("numbers.csv", "bag,u\na,0.5\n"), encoder="tfidf")


def test_a_column_of_text_beside_features_makes_no_documents(put):
    path = put("bags.csv", "bag,text,u\na,some words here,0.5\nb,other words,0.7\n")
    assert read_contents(path).bags.feature_names == ("u",)
