"""What cytometers, sequencers and image analysers write, and the transforms of their values."""

import gzip
import json

import h5py
import numpy as np
import polars as pl
import pytest
import scipy.io
from scipy import sparse
from sklearn import config_context
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from bagwise import Bags, PoolingClassifier, add_to_obs, read_bags, write_bags
from bagwise.preprocessing import PerInstance
from bagwise.reading.read import read_contents

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

COUNTS = np.random.default_rng(0).poisson(3, size=(4, 5, 3))
NORMALISED = np.log1p(1e4 * COUNTS / COUNTS.sum(axis=2, keepdims=True))
GENES, BARCODES = ["CD3", "CD4", "CD3"], [f"AAC{n}-1" for n in range(5)]


def write_fcs(path, events, channels, markers=None, keywords=None):
    with path.open("wb") as file:
        create = pytest.importorskip("flowio").create_fcs
        create(file, np.ravel(events).tolist(), channels, markers, keywords)


@pytest.mark.parametrize(("channel", "cofactor"), [("FITC-A", 150), ("Nd142Di", 5)])
def test_fcs_files_get_their_usual_transform_which_a_model_keeps(tmp_path, channel, cofactor):
    for n, events in enumerate(100.0 * COUNTS):
        write_fcs(tmp_path / f"s{n}.fcs", events, ["Time", channel, "B"], ["", "CD19", ""])
    (table := tmp_path / "labels.csv").write_text("file,label\ns0.fcs,a\ns1.fcs,b\ns2,a\ns3,b\n")
    bags, _ = read_bags(tmp_path, labels=table)
    assert (bags.feature_names, "Time" in bags.origins) == ((f"CD19 ({channel})", "B"), True)
    np.testing.assert_allclose(bags[1], np.arcsinh(100 * COUNTS[1, :, 1:] / cofactor), rtol=1e-6)

    model = PoolingClassifier().fit(*read_bags(tmp_path, labels=table, cofactor=20))
    one = read_bags(tmp_path / "s1.fcs", model=model)[0]
    np.testing.assert_allclose(one[0], np.arcsinh(5 * COUNTS[1, :, 1:]), rtol=1e-6)
    write_bags(one, None, tmp_path / "one.npz")  # which is not transformed again
    np.testing.assert_array_equal(read_bags(tmp_path / "one.npz", model=model)[0][0], one[0])
    for other in (bags, read_bags(tmp_path, transform="none")[0]):
        with pytest.raises(ValueError, match="model=model"):
            model.predict(other)


@pytest.mark.parametrize(
    ("keywords", "is_told"),
    [
        ({"spillover": "2,a,b,1,0.2,0.05,1"}, True),
        ({"SPILL": "2,a,b,1,0,1e-2,1"}, True),
        ({"spillover": "2,a,b,1,0,0.0,1"}, False),
        ({}, False),
    ],
)
def test_a_spillover_matrix_is_said_not_to_be_applied(tmp_path, keywords, is_told):
    for n, events in enumerate(COUNTS):
        write_fcs(tmp_path / f"s{n}.fcs", events, list("abc"), keywords=keywords)
    for source in (tmp_path, tmp_path / "s0.fcs"):
        contents = read_contents(source, transform="none")
        assert sum("matrix was not applied" in text for text in contents.warnings) == is_told
        np.testing.assert_array_equal(contents.bags[0], COUNTS[0])


def test_what_is_skipped_in_one_file_of_a_folder_is_told(tmp_path):
    (tmp_path / "a.csv").write_text("1.5,2.5,3.5\n4.5,1.5,2.5\n")
    (tmp_path / "b.csv").write_text("0.5\n7.5,2.5,3.5\n4.5,6.5,2.5\n")
    assert "In 'b.csv': Skipped 1 line" in read_contents(tmp_path).warnings[0]


def test_json_by_columns_is_refused_with_the_remedy(tmp_path):
    (path := tmp_path / "x.json").write_text(json.dumps({"bag": {"0": "a"}, "f": {"0": 1.5}}))
    with pytest.raises(ValueError, match="orient='records'"):
        read_bags(path)


@pytest.mark.parametrize("n_bytes", [0, 30, 200, -20])
def test_a_cut_fcs_file_is_named(tmp_path, n_bytes):
    write_fcs(path := tmp_path / "s.fcs", COUNTS[0], list("abc"))
    path.write_bytes(path.read_bytes()[:n_bytes])
    with pytest.raises(ValueError, match=r"s.fcs: .*Export it again"):
        read_bags(tmp_path)


def write_mtx(start, counts, opener=open, end=""):
    with opener(f"{start}matrix.mtx{end}", "wb") as file:
        scipy.io.mmwrite(file, sparse.coo_array(counts.T))
    for name, lines in (("features", [f"E\t{g}" for g in GENES]), ("barcodes", BARCODES)):
        with opener(f"{start}{name}.tsv{end}", "wt") as file:
            file.write("\n".join(lines))


def write_h5(path, counts):
    matrix = sparse.csc_array(counts.T)
    with h5py.File(path, "w") as file:
        for name in ("data", "indices", "indptr", "shape"):
            file[f"matrix/{name}"] = getattr(matrix, name)
        file["matrix/barcodes"] = np.array(BARCODES, "S")
        file["matrix/features/name"] = np.array(GENES, "S")


def test_every_layout_of_10x_gives_the_same_bags(tmp_path):
    for name in ("a", "b/outs/filtered_feature_bc_matrix", "b/outs/raw_feature_bc_matrix"):
        (tmp_path / name).mkdir(parents=True)
    write_mtx(f"{tmp_path}/a/", COUNTS[0])
    write_mtx(f"{tmp_path}/b/outs/filtered_feature_bc_matrix/", COUNTS[1], gzip.open, ".gz")
    write_mtx(f"{tmp_path}/b/outs/raw_feature_bc_matrix/", COUNTS[0])
    write_mtx(f"{tmp_path}/c_", COUNTS[2])
    write_h5(tmp_path / "d_filtered_feature_bc_matrix.h5", COUNTS[3])
    bags, _ = read_bags(tmp_path)
    assert (bags.ids.tolist(), bags.feature_names) == (list("abcd"), ("CD3", "CD4", "CD3-1"))
    assert bags.origins["barcode"].tolist() == BARCODES * 4
    np.testing.assert_allclose(np.array(bags), NORMALISED, rtol=1e-6)
    np.testing.assert_array_equal(np.array(read_bags(tmp_path, transform="none")[0]), COUNTS)
    (tmp_path / "a/barcodes.tsv").unlink()
    with pytest.raises(ValueError, match=r"a: .*needs the file barcodes.tsv"):
        read_bags(tmp_path)


def test_large_counts_stay_sparse_when_normalised(tmp_path):
    counts = sparse.csr_array(([1.0, 3.0, 2.0], ([0, 0, 999], [0, 7, 5])), shape=(1000, 20_000))
    write_bags(Bags.from_matrix(counts, [0, 500, 1000]), None, tmp_path / "bags.npz")
    found = read_bags(tmp_path / "bags.npz", transform="log-normalise")[0].sparse
    np.testing.assert_allclose(found.data, np.log1p([2500, 7500, 10_000]))


def test_a_folder_of_h5ad_files_is_joined_by_gene(tmp_path):
    anndata = pytest.importorskip("anndata")
    for n, counts in enumerate(COUNTS):
        cells = anndata.AnnData(sparse.csr_matrix(counts.astype("f4")))
        cells.var_names, cells.obs["label"], cells.obs["donor"] = (
            list("ABC"),
            "xy"[n % 2],
            f"d{n // 2}",
        )
        cells[:, :: -1 if n == 2 else 1].copy().write_h5ad(tmp_path / f"s{n}.h5ad")
    bags, y = read_bags(tmp_path)
    assert (y.tolist(), bags.groups.tolist()) == (list("xyxy"), ["d0", "d0", "d1", "d1"])
    np.testing.assert_allclose(np.array(bags), NORMALISED, rtol=1e-6)


def test_an_old_h5ad_file(tmp_path):
    pytest.importorskip("anndata")
    with h5py.File(tmp_path / "old.h5ad", "w") as file:
        file["X"] = NORMALISED[0]
        file["obs"] = np.rec.fromarrays(
            [np.array(BARCODES, "S"), np.array(list("ppqqq"), "S")], names="index,donor"
        )
        file["var"] = np.rec.fromarrays([np.array(list("ABC"), "S")], names="index")
    bags, _ = read_bags(tmp_path / "old.h5ad")
    assert (bags.ids.tolist(), bags.feature_names) == (["p", "q"], ("A", "B", "C"))
    np.testing.assert_allclose(bags.instances, NORMALISED[0], rtol=1e-6)


def test_scores_reach_their_own_slide_when_tiles_are_numbered_anew():
    tiles = pytest.importorskip("anndata").AnnData(NORMALISED.reshape(20, 3))
    tiles.obs_names, tiles.obs["slide"] = list("01234") * 4, np.repeat(list("abcd"), 5)
    bags, _ = read_bags(tiles[10:15].copy())
    add_to_obs(tiles, bags, [np.arange(5)])
    np.testing.assert_array_equal(tiles.obs["score"], [np.nan] * 10 + [*range(5)] + [np.nan] * 5)
    with pytest.raises(ValueError, match="not found"):
        add_to_obs(tiles[:5].copy(), bags, [np.arange(5)])


@pytest.fixture
def read(tmp_path):
    def read(text, name="bags.csv", **options):
        (tmp_path / name).write_text(text, "utf-8")
        return read_contents(tmp_path / name, **options)

    return read


@pytest.mark.parametrize("end", ["\n", ",\n"])
def test_cellprofilers_two_header_rows(read, end):
    header = "Image,Cells,Cells,Nuclei\nImageNumber,ObjectNumber,Area,Area\n"
    bags = read(f"{header}\n1,1,30,8\n1,2,20,5\n2,1,40,7\n".replace("\n", end)).bags
    assert (bags.feature_names, bags[0].tolist()) == (
        ("Cells_Area", "Nuclei_Area"),
        [[30, 8], [20, 5]],
    )


def test_comment_rows_are_skipped_but_numpys_header_is_not(read):
    rows = "a\t1.5\t2\nb\t2.5\t3\n"
    comments = "#Patient\tAge\tSize\n#STRING\tNUMBER\tNUMBER\n#1\t1\t1\n"
    for top in (f"{comments}PATIENT_ID\tu\tv\n", "# bag\tu\tv\n"):
        assert read(top + rows, "bags.txt").bags.feature_names == ("u", "v")


def test_json_lines_and_lists(read):
    rows = [{"id": id_, "vector": [n, 0.5], "meta": {"year": n}} for n, id_ in enumerate("aab")]
    lines = "\ufeff" + "\r\n\r\n".join(map(json.dumps, rows))
    for text, name in ((lines, "a.jsonl"), (json.dumps(rows, indent=1), "a.json")):
        bags = read(text, name, ignore_columns="meta.year").bags
        assert [bag.tolist() for bag in bags] == [[[0, 0.5], [1, 0.5]], [[2, 0.5]]]
    with pytest.raises(ValueError, match=r"NaN.*'vector_1' in object 1"):
        read(lines.replace("0.5", "NaN", 1), "a.jsonl")
    with pytest.raises(ValueError, match="JSON object on each line"):
        read(lines[:-5], "a.jsonl")


@pytest.mark.parametrize(("name", "kind"), [("a.dta", "Stata"), ("a.sav", "SPSS"), ("a.rds", "R")])
def test_a_known_format_that_is_not_read_is_named(read, tmp_path, name, kind):
    with pytest.raises(ValueError, match=f"{kind} file.*CSV"):
        read("", name)
    with pytest.raises(ValueError, match=f"{kind} file.*CSV"):
        read("bag,u\na,1\n", labels=tmp_path / name)


def test_gaps_are_all_named_or_dropped_and_counted(read):
    text = "bag,label,u,v,w\na,x,1,2,3\na,x,,2,3\nb,y,1,NA,3\nc,z,4,5,6\n"
    with pytest.raises(ValueError, match=r"2 of the 4 rows.*'u' \(1\), 'v' \(1\)"):
        read(text)
    contents = read(text, drop_incomplete=True)
    assert (contents.y.tolist(), contents.bags.origins["row"].tolist()) == (["x", "z"], [0, 3])
    assert "2 of the 4 rows" in contents.warnings[0] and "'b'" in contents.warnings[1]


def test_gaps_are_dropped_from_files_that_stay_on_disk(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update(features=[[1, 2], [np.nan, 1], [3, 4]], coords=[[0, 0], [1, 1], [2, 2]])
    bags, _ = read_bags(tmp_path, drop_incomplete=True)
    assert (bags[0].tolist(), bags.origins["x"].tolist()) == ([[1, 2], [3, 4]], [0, 2])


def trident(folder, power):
    (folder := folder / f"{power}x_256px_0px_overlap/features_uni").mkdir(parents=True)
    for n in range(4):
        with h5py.File(folder / f"s{n}.h5", "w") as file:
            file.update(features=NORMALISED[n], coords=np.ones((5, 2)))
            level0 = {"patch_size_level0": 256 * 40 // power, "target_magnification": power}
            file["coords"].attrs.update(level0, patch_size=256)
    return folder


def slideflow(folder, extractor):
    (folder := folder / extractor).mkdir()
    for n in range(4):
        np.save(folder / f"s{n}", NORMALISED[n])
    settings = {"extractor": {"class": f"sf.{extractor}"}, "tile_px": 299, "tile_um": 302}
    (folder / "bags_config.json").write_text(json.dumps(settings))
    return folder


@pytest.mark.parametrize(("write", "kinds"), [(trident, (20, 10)), (slideflow, ("UNI", "PLIP"))])
def test_features_of_another_magnification_or_extractor_are_refused(tmp_path, write, kinds):
    own, other = (read_bags(write(tmp_path, kind))[0] for kind in kinds)
    with pytest.raises(ValueError, match=f"{kinds[1]}.*fitted on.*{kinds[0]}"):
        PoolingClassifier().fit(own, [0, 1, 0, 1]).predict(other)
    with pytest.raises(ValueError, match=r"several sets|different encoders"):
        read_bags(tmp_path)


def test_labels_of_frames_are_no_features(tmp_path):
    for folder, content in {"features": NORMALISED[0], "frame_labels": np.zeros(5)}.items():
        (tmp_path / folder).mkdir()
        np.save(tmp_path / folder / "clip", content)
    assert read_bags(tmp_path)[0].ids.tolist() == ["clip"]


def test_per_instance_gives_bags_whatever_output_is_asked_for():
    pytest.importorskip("pandas")
    pipeline = make_pipeline(PerInstance(StandardScaler()), PoolingClassifier())
    expected = pipeline.fit(NORMALISED, [0, 1, 0, 1]).decision_function(NORMALISED)
    with config_context(transform_output="pandas"):
        pipeline.set_output(transform="pandas").fit(NORMALISED, [0, 1, 0, 1])
        np.testing.assert_allclose(pipeline.decision_function(NORMALISED), expected)


def test_cell_ranger_2_does_not_name_a_sample_after_its_genome(tmp_path):
    for n, counts in enumerate(COUNTS):
        (folder := tmp_path / f"s{n}/filtered_gene_bc_matrices/GRCh38").mkdir(parents=True)
        write_mtx(f"{folder}/", counts)
    assert read_bags(tmp_path)[0].ids.tolist() == ["s0", "s1", "s2", "s3"]


def test_samples_of_counts_are_not_mixed_with_normalised_ones(tmp_path):
    anndata = pytest.importorskip("anndata")
    anndata.AnnData(1.0 * COUNTS[0]).write_h5ad(tmp_path / "raw.h5ad")
    anndata.AnnData(NORMALISED[1]).write_h5ad(tmp_path / "logged.h5ad")
    with pytest.raises(ValueError, match="'raw' holds whole counts, but 'logged' does not"):
        read_bags(tmp_path)


def test_a_json_object_may_be_a_whole_bag(tmp_path):
    lines = [json.dumps({"id": n, "cells": COUNTS[n, n:].tolist()}) for n in range(4)]
    (tmp_path / "bags.jsonl").write_text("\n".join(lines))
    bags, _ = read_bags(tmp_path / "bags.jsonl")
    assert [bag.tolist() for bag in bags] == [COUNTS[n, n:].tolist() for n in range(4)]


@pytest.mark.parametrize(
    ("cells", "divides"),
    [
        (np.arange(24) // 3, True),
        (np.repeat(["pre", "post"] * 4, 3), True),
        (["T", "B"] * 12, False),
    ],
)
def test_a_patient_s_samples_are_pointed_out_but_not_kinds_of_cell(cells, divides):
    frame = pl.DataFrame({"patient": np.arange(24) // 6, "part": cells, "f": np.sin(np.arange(24))})
    assert any("into 8 parts" in text for text in read_contents(frame).warnings) == divides


def test_a_model_of_counts_does_not_normalise_them_twice():
    counts = np.random.default_rng(0).poisson(4, (24, 3))
    about = {"bag": np.arange(24) // 3, "label": np.arange(24) // 12}
    frame = pl.DataFrame(about | dict(zip("abc", counts.T, strict=True)))
    bags, y = read_bags(frame, transform="log-normalise")
    model = PoolingClassifier().fit(bags, y)
    logged = pl.DataFrame(about | dict(zip("abc", bags.instances.T, strict=True)))
    with pytest.raises(ValueError, match="log-normalised already"):
        read_bags(logged, model=model)
    again = read_bags(logged, model=model, transform="none")[0]
    assert np.array_equal(again.instances, bags.instances)
