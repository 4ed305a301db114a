"""Splits, patients under any name, columns that leak, and the options that a model remembers."""

import warnings

import numpy as np
import polars as pl
import pytest

from bagwise import BagwiseWarning, PoolingClassifier, load_model, read_bags, save_model, write_bags
from bagwise.bags import Bags
from bagwise.cli.data_options import DataOptions
from bagwise.reading.read import read_contents
from bagwise.reading.write import write_contents


def long_table(sizes=(3,) * 24, seed=100, **per_bag):
    rng, n_bags = np.random.default_rng(seed), len(sizes)
    columns = {"bag": [f"b{n}" for n in range(n_bags)], "label": list("ab") * (n_bags // 2)}
    rows = {name: np.repeat(values, sizes) for name, values in (columns | per_bag).items()}
    return pl.DataFrame(rows | {name: rng.normal(size=sum(sizes)) for name in "uv"})


@pytest.fixture
def saved(tmp_path):
    def save(frame, name="bags.csv", **keywords):
        frame.write_csv(tmp_path / name, **keywords)
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    "columns",
    [
        {"split": ["train", "train", "val", "test"]},
        {"Set": ["Training", "TRAIN", "valid", "held-out"]},
        {"fold": [1, 2, 1, 2], "usage": ["train", "train", "dev", "test"]},
        {"train": [True, True, False, False], "val": [0, 0, 1, 0], "test": ["", "", "", "x"]},
    ],
)
def test_a_split_is_found_by_name_or_by_values_and_fit_leaves_out_the_test(saved, columns):
    path = saved(long_table(**{name: cells * 6 for name, cells in columns.items()}))
    contents = read_contents(path)
    assert contents.split.tolist() == ["train", "train", "val", "test"] * 6
    assert contents.bags.feature_names == ("u", "v")
    with pytest.warns(BagwiseWarning) as told:
        training = DataOptions({}, {}).read_training(path)
    assert "Left out the 6 bags marked test" in str(told[-1].message)
    assert training.bags.ids.tolist() == [f"b{n}" for n in range(24) if n % 4 != 3]
    assert read_contents(path, subset="test").bags.ids.tolist() == [
        f"b{n}" for n in range(3, 24, 4)
    ]


def test_python_is_told_of_test_bags_and_a_bag_file_keeps_them_marked(saved, tmp_path):
    contents = read_contents(saved(long_table(split=["train", "test", "test"] * 8)))
    write_contents(contents, tmp_path / "bags.npz")
    with pytest.warns(BagwiseWarning, match="16 of these bags are marked test"):
        assert len(read_bags(tmp_path / "bags.npz")[0]) == 24
    assert len(read_bags(tmp_path / "bags.npz", subset="train")[0]) == 8
    assert read_contents(tmp_path / "bags.npz", ignore_columns="split").split is None


def test_a_site_is_the_split_and_columns_survive_merging_and_taking(saved):
    patients, sites = np.arange(24) % 12, ["x", "y", "z"] * 8
    path = saved(long_table(patient=patients, site=sites, stain=["he"] * 12 + ["ihc"] * 12))
    merged = read_contents(path, split_column="site", merge_groups=True)
    assert (merged.split.tolist(), merged.group_column) == (sites[:12], "patient")
    assert "stain" not in merged.bag_columns
    taken = merged.take([2, 0])
    assert taken.split.tolist() == taken.bag_columns["site"].tolist() == ["z", "x"]
    with pytest.raises(ValueError, match="'0' disagree on the part of the split"):
        read_contents(path, split_column="stain", merge_groups=True)
    with pytest.raises(ValueError, match="no part 'w'"):
        read_contents(path, split_column="site", subset="w")


def test_several_splits_are_not_guessed_between(saved):
    contents = read_contents(
        saved(long_table(k0=["train", "test"] * 12, k1=["test", "train"] * 12))
    )
    assert contents.split is None
    assert "`split_column` chooses" in " ".join(contents.warnings)


def test_splits_side_by_side_keep_each_label_with_its_bag(saved, tmp_path):
    data, table = saved(long_table((2,) * 4).drop("label")), tmp_path / "labels.csv"
    table.write_text(",train,test\n0,b0,b1\n1,b1,\n")
    with pytest.raises(ValueError, match="'b1' disagree on the split"):
        read_contents(data, labels=table)
    table.write_text(",train,train_label,test,test_label\n0,b0,x,b3,z\n1,b1,x,,\n2,b2,y,,\n")
    contents = read_contents(data, labels=table)
    assert (contents.y.tolist(), contents.split.tolist()) == (
        list("xxyz"),
        ["train"] * 3 + ["test"],
    )
    assert read_contents(data, labels=table, label_column="test_label").y.tolist() == [
        "",
        "",
        "",
        "z",
    ]


@pytest.mark.parametrize("name", ["bcr_patient_barcode", "Tier", "n"])
@pytest.mark.parametrize("ids", [np.arange(24) % 8, [f"T{n % 8}" for n in range(24)]])
def test_a_column_that_ties_bags_is_the_group_unless_ignored(saved, name, ids):
    own = np.repeat(np.random.default_rng(1).normal(size=(2, 8))[:, np.arange(24) % 8] * 9, 3, 1)
    frame = long_table(case_id=np.arange(24) + 100, **{name: ids})
    path = saved(frame.with_columns(pl.col("u") + own[0], pl.col("v") + own[1]))
    contents = read_contents(path)
    assert (contents.bags.groups.tolist(), contents.group_column) == (list(map(str, ids)), name)
    assert f"group = {name!r}" in contents.schema.describe_guesses()
    assert not any(f"{name!r} is not a feature" in text for text in contents.warnings)
    assert read_contents(path, ignore_columns=name).group_column == "case_id"


def test_sites_subtypes_and_measurements_are_no_groups(saved):
    rng = np.random.default_rng(100)
    columns = {
        "site": rng.choice(list("wxyz"), 60),
        "subtype": ["a1", "b1", "a2", "b2"] * 15,
        "age": rng.integers(40, 70, 60),
        "affinity": np.arange(60) % 20 + 0.5,
    }
    contents = read_contents(saved(long_table((2,) * 60, **columns)))
    assert contents.bags.groups is None
    assert list(contents.unused_columns) == ["subtype", "age", "affinity"]


def test_a_fact_about_bags_is_said_to_be_checked_and_not_to_be_left_out(saved):
    frame = long_table((2,) * 24, batch=["Monday", "Monday", "Friday"] * 8)
    frame = frame.with_columns(kind=pl.Series(["T", "B"] * 24))
    contents = read_contents(saved(frame))
    fact, other = contents.warnings
    assert fact.startswith("Column 'batch' is not a feature")
    assert "check whether it predicts the label" in fact and "`covariates`" in fact
    assert other == "Column 'kind' is not a feature: it does not hold numbers."
    assert list(contents.unused_columns) == ["batch"]


@pytest.mark.parametrize("separator", [",", ";"])
def test_a_number_that_never_varies_within_a_bag_is_no_feature(saved, separator):
    affinity = np.where(np.arange(24) == 5, np.nan, np.arange(24) % 2 + np.linspace(5, 5.5, 24))
    frame = long_table((3, 1, 2) * 8, pIC50=affinity, toxic=[0, 0, 0, 1, 1, 1] * 4).fill_nan(None)
    path = saved(frame, separator=separator, decimal_comma=separator == ";")
    contents = read_contents(path)
    assert contents.bags.feature_names == ("u", "v")
    assert (
        "'pIC50', 'toxic' are not features. For each, it never varies within a bag"
        in contents.warnings[0]
    )
    assert contents.bag_columns["toxic"].tolist() == list("000111") * 4
    kept = read_contents(path, keep_columns="toxic")
    model = PoolingClassifier().fit(kept.bags, kept.y)
    assert read_contents(path, model=model).bags.feature_names == ("toxic", "u", "v")


def test_one_instance_bags_and_sparse_counts_stay_features():
    rare = [0] * 24
    rare[0], rare[1], rare[4], rare[7] = 1, 2, 1, 3  # in one whole bag, and in bags of one instance
    assert read_contents(long_table((3, 1, 2) * 8, test=rare)).bags.n_features == 3
    assert read_contents(long_table((1,) * 24, w=np.linspace(0, 1, 24))).bags.n_features == 3


def test_a_model_without_names_remembers_the_columns_left_out(saved):
    frame = long_table(w=np.linspace(0, 1, 24))
    training = read_contents(saved(frame, include_header=False), bag_column=1, label_column=2)
    model = PoolingClassifier().fit(training.bags, training.y)
    new = read_contents(saved(frame.head(3), include_header=False), model=model)
    np.testing.assert_array_equal(new.bags[0], training.bags[0])


def test_a_saved_model_reads_new_data_with_its_options(saved, tmp_path):
    frame = long_table(who=[f"{n % 12:03}" for n in range(24)]).rename(
        {"bag": "cut", "label": "dx"}
    )
    options = {"bag_column": 1, "label_column": "dx", "group_column": "who", "merge_groups": True}
    training = read_contents(saved(frame), **options)
    save_model(PoolingClassifier().fit(training.bags, training.y), tmp_path / "model.bagwise")
    model = load_model(tmp_path / "model.bagwise")
    path = saved(frame.select("u", "who", "v", "cut"))
    assert read_contents(path, model=model).bags.ids.tolist() == [f"{n:03}" for n in range(12)]
    assert len(read_contents(path, model=model, merge_groups=False).bags) == 24
    with pytest.raises(ValueError, match="fitted on merged groups"):
        read_contents(saved(frame.drop("who")), model=model)
    write_bags(training.bags, None, tmp_path / "merged.npz")
    assert len(read_contents(tmp_path / "merged.npz", model=model).bags) == 12


@pytest.mark.parametrize(
    "options",
    [
        {"sheet": "A"},
        {"labels_sheet": "A"},
        {"features_key": "X"},
        {"transpose": True},
        {"subset": "test"},
    ],
)
def test_an_option_that_would_do_nothing_is_refused(saved, options):
    with pytest.raises(ValueError, match=f"`{next(iter(options))}`"):
        read_contents(saved(long_table()), **options)


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".npz"])
def test_ids_in_two_unicode_forms_or_with_control_characters_come_back(tmp_path, suffix):
    ids = ["\u00e9", "e\u0301", "'e\u0301", "o\u0308", "a", "\x1ca", "\x01a", "a\x1f", "\u200ba"]
    write_bags(Bags(np.ones((len(ids), 2, 1)), ids=ids), None, tmp_path / f"bags{suffix}")
    with warnings.catch_warnings(action="error"):
        assert read_bags(tmp_path / f"bags{suffix}")[0].ids.tolist() == ids


@pytest.mark.parametrize(
    ("marks", "n_trained"),
    [
        (["train", "train", "test1", "test2"], 12),
        (["Training", "val", "internal test", "ExternalValidation"], 12),
        (["development", "development", "development", "test"], 18),
        (["train", "excluded", "train", "test"], 12),
    ],
)
def test_fit_leaves_out_test_bags_under_other_words(saved, marks, n_trained):
    with pytest.warns(
        BagwiseWarning,
    ) as told:
        training = DataOptions({}, {}).read_training(saved(long_table(cohort=marks * 6)))
    assert f"Left out the {24 - n_trained} bags" in str(told[-1].message)
    assert len(training.bags) == n_trained
    assert set(training.split) <= {"train", "val"}


PATIENTS = np.arange(40) // 2
LABELS = np.array(["cat", "dog"])[PATIENTS % 2]


def groups_of(**columns):
    keywords = columns.pop("keywords", {})
    groups = read_contents(long_table((2,) * 40, label=LABELS, **columns), **keywords).bags.groups
    return None if groups is None else np.unique(groups, return_inverse=True)[1]


def are_patients(groups):
    return (
        groups is not None
        and ((groups == groups[:, None]) == np.equal.outer(PATIENTS, PATIENTS)).all()
    )


@pytest.mark.parametrize("spellings", [("P{}", "p{}"), ("{}", "{}.0"), ("HN {}", "HN{}")])
@pytest.mark.parametrize("column", ["patient", "MRN"])
def test_a_patient_typed_in_two_ways_is_one_group(column, spellings):
    cells = [spellings[n % 2].format(patient) for n, patient in enumerate(PATIENTS)]
    assert are_patients(groups_of(**{column: cells}))


@pytest.mark.parametrize(
    "form", ["P{p}_{n}", "P{p}/slide_{n}_x{n}", "TCGA-AB-10{p:02}-{n:02}Z-DX1"]
)
def test_ids_that_start_with_the_patient_give_the_groups(form):
    ids = [form.format(p=patient, n=n) for n, patient in enumerate(PATIENTS)]
    assert are_patients(groups_of(bag=ids))
    assert groups_of(bag=ids, keywords={"ignore_columns": ["id_prefix"]}) is None


def test_folders_of_sides_and_classes_are_no_patients():
    labels = [f"kind{n % 10}" for n in range(120)]
    ids = [f"{('train', 'val', 'test')[n // 40]}/{label}/{n}" for n, label in enumerate(labels)]
    assert read_contents(long_table((2,) * 120, bag=ids, label=labels)).bags.groups is None


def test_neither_an_arm_nor_an_age_hides_the_patient():
    mrn = [f"H{patient}" for patient in PATIENTS]
    assert are_patients(groups_of(group=["before", "after"] * 20, MRN=mrn))
    assert are_patients(groups_of(age=np.maximum(PATIENTS, 1) + 50, MRN=mrn))


def test_a_rare_class_does_not_make_age_a_patient():
    rng = np.random.default_rng(100)
    draws = ((rng.integers(40, 85, 300), rng.random(300) < 0.06) for _ in range(20))
    frames = (long_table((2,) * 300, age=age, label=y) for age, y in draws)
    assert all(read_contents(frame).bags.groups is None for frame in frames)


@pytest.mark.parametrize(("column", "has_column"), [("cases.submitter_id", False), ("MRN", True)])
def test_a_clinical_table_is_joined_by_a_later_column_in_any_case(saved, column, has_column):
    ids = [f"HN{patient}-{n}" for n, patient in enumerate(PATIENTS)]
    own = {column: [f"HN{patient}" for patient in PATIENTS]} if has_column else {}
    clinical = {"project": ["X"] * 20, column: [f"hn{n}" for n in range(20)], "label": LABELS[::2]}
    data = saved(long_table((2,) * 40, bag=ids, **own).drop("label"))
    contents = read_contents(data, labels=saved(pl.DataFrame(clinical), "clinical.csv"))
    assert contents.y.tolist() == LABELS.tolist()
    assert are_patients(contents.bags.groups)


@pytest.mark.parametrize(
    "keywords",
    [
        {"label_column": "days", "task": "regression"},
        {"time_column": "days", "event_column": "died"},
        {"label_column": ["died", "smoked"], "task": "multilabel"},
    ],
)
def test_patients_are_found_beside_any_kind_of_target(keywords):
    targets = {"days": 7 * PATIENTS + 30, "died": PATIENTS % 2, "smoked": PATIENTS // 2 % 2}
    assert are_patients(groups_of(MRN=PATIENTS + 5000, **targets, keywords=keywords))
    assert are_patients(
        groups_of(
            bag=[f"P{n // 2}_{n}" for n in range(40)],
            **{name: cells for name, cells in targets.items() if name in str(keywords)},
            keywords=keywords,
        )
    )
