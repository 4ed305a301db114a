import numpy as np
import polars as pl
import pytest

from bagwise import Bags, read_bags, write_bags
from bagwise.reading.targets import kind_of_labels

pytestmark = pytest.mark.filterwarnings("ignore::bagwise.BagwiseWarning")

BAGS = Bags(np.random.default_rng(0).normal(size=(3, 2, 2)), ids=list("abc"))
NAN = np.nan


def looks_measured(y):
    return {"regression": True, "classification": False}[kind_of_labels(y)]


@pytest.fixture
def read(tmp_path):
    """Read three bags with a table of labels, whose lines spaces separate."""
    write_bags(BAGS, None, tmp_path / "bags.npz")

    def read(table, **options):
        (tmp_path / "labels.csv").write_text(table.replace(" ", "\n"))
        return read_bags(tmp_path / "bags.npz", labels=tmp_path / "labels.csv", **options)

    return read


@pytest.mark.parametrize(
    "table",
    [
        "bag,owl,wren a,1,1 b,0,0 c,,",
        "bag,age,owl,wren a,3,yes,TRUE b,9,No,false c,4,NA,",
        "bag,label a,owl;wren b,none c,",
        'bag,labels a,"wren,owl" b,[]',
        "bag,label a,owl a,wren b,none",
    ],
)
def test_every_layout_of_several_labels_gives_one_matrix(read, table):
    bags, y = read(table, task="multilabel")
    assert bags.provenance["label_names"] == ["owl", "wren"]
    np.testing.assert_array_equal(y, [[1, 1], [0, 0], [NAN, NAN]])


@pytest.mark.parametrize(
    ("table", "event"),
    [
        ("bag,os,status a,1.5,1 b,2,0 c,,1", "status"),
        ("bag;OS;Status a;1,5;Dead b;2;alive c;3;NA", "status"),
        ("bag,os,status a,1.5,1:DECEASED b,2,0:LIVING", "status"),
        ("bag,os,status a,1.5,2 b,2,1", "status=2"),
        ("bag,os,censorship a,1.5,0.0 b,2,1.0", "censorship=0"),
    ],
)
def test_every_spelling_of_events_gives_one_target(read, table, event):
    _, y = read(table, time_column="os", event_column=event)
    assert y[:2].tolist() == [(True, 1.5), (False, 2)] and np.isnan(y["time"][2])


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ("bag,time,event a,1,1 b,-2,0", {"task": "survival"}, "Bag 'b' has -2.0 in column 'time'"),
        ("bag,time,event a,1,1 b,2,2", {"task": "survival"}, "Bag 'b' has '2' in column 'event'"),
        ("bag,time,event a,1,0 b,2,0", {"task": "survival"}, "no events in column 'event'"),
        ("bag,time,censor a,1,0 b,2,1", {"event_column": "censor"}, "censor=0 or censor=1"),
        ("bag,ic50 a,1.5 b,<0.1 c,2.5", {"task": "auto"}, "'ic50' of bag 'b' holds '<0.1'"),
        ("bag,ic50 a,2 b,2.0", {"task": "regression"}, "'ic50' is constant"),
        (
            "bag,g a,1 b,2",
            {"label_column": "g", "covariates": "g"},
            "both the target and a covariate",
        ),
        ("bag,label a,1 b,2", {"covariates": "age"}, "no column 'age'"),
        ("bag,label,age a,1,5 a,1,6", {"covariates": "age"}, "bag 'a' disagree on the value of"),
        ("bag,label,has a,owl,1 a,wren,0", {"task": "multilabel"}, "'has' may deny it"),
        ("bag,p,q a,1,0 b,2,1", {"label_column": ["p", "q"]}, "Bag 'b' has '2' in column 'p'"),
    ],
)
def test_bad_targets_are_named(read, table, options, message):
    with pytest.raises(ValueError, match=message):
        read(table, **options)


def test_covariates_are_numbers_or_categories(read):
    bags, y = read("bag,age,stage,grade a,50,1,x b,61.5,3a,y c,NA,2,x", covariates=["Age", "stage"])
    assert y.tolist() == ["x", "y", "x"] and bags.covariates["stage"].tolist() == ["1", "3a", "2"]
    np.testing.assert_array_equal(bags.covariates["age"], [50, 61.5, NAN])


def test_targets_in_a_long_table_are_no_features():
    frame = pl.DataFrame({"bag": [*"aabb"], "f": [0.1, 0.2, 0.3, 0.5], "age": [7, 7, 9, 9]})
    marks = frame.with_columns(owl=pl.Series([1, 1, 0, 0]), wren=pl.Series([1, 1, 1, 1]))
    bags, y = read_bags(marks, task="multilabel", covariates="age")
    assert bags.feature_names == ("f",) and y.tolist() == [[1, 1], [0, 1]]
    bags, y = read_bags(marks, time_column="age", event_column="owl", ignore_columns="wren")
    assert bags.feature_names == ("f",) and y.tolist() == [(True, 7), (False, 9)]


@pytest.mark.parametrize("name", ["bags.npz", "bags.csv", "bags.parquet"])
def test_written_targets_come_back(tmp_path, name):
    for task, y in {
        "regression": np.array([0.5, NAN, -3]),
        "survival": np.rec.fromarrays([[True, False, True], [1.5, 2, 3]], names="event,time"),
        "multilabel": np.array([[1, 0], [NAN, 1], [0, 0]]),
    }.items():
        write_bags(BAGS, y, tmp_path / name)
        np.testing.assert_array_equal(read_bags(tmp_path / name, task=task)[1], y)


@pytest.mark.parametrize(
    ("name", "shape", "n_single"),
    [("birds_multilabel.arff", (257, 19), 91), ("reuters_multilabel.mat", (2000, 7), 1701)],
)
def test_published_multilabel_files(shared_data, name, shape, n_single):
    _, y = read_bags(shared_data / "files" / name, task="multilabel")
    assert y.shape == shape and np.sum(y.sum(axis=1) == 1) == n_single


def test_measurements_are_told_from_classes():
    ages = np.random.default_rng(0).normal(60, 10, 500).round()
    for amounts in ([2.5, 3.1, 4], ages, ages[:30]):
        assert looks_measured(np.array(amounts))
    for classes in ([0.5, 1.5] * 9, [1, 2, 3], [*range(100)] * 5, [*range(101, 131)] * 4):
        assert not looks_measured(np.array(classes))


def test_a_decimal_comma_makes_no_list_of_labels(read):
    assert read("bag;label a;2 b;5 c;2,5", task="auto")[1].tolist() == [2, 5, 2.5]


def test_amounts_may_share_a_unit(read):
    assert read("bag,label a,1.5% b,20% c,3%", task="auto")[1].tolist() == [1.5, 20, 3]
    with pytest.raises(ValueError, match=r"bag 'a' holds '1\.5nM'"):
        read("bag,label a,1.5nM b,2.5uM c,3nM", task="auto")
    with pytest.raises(ValueError, match="constant"):
        read("bag,label a,2.5 b,2.5 c,2.5", task="auto")
    assert not looks_measured(np.array(["0.5 mg", "1 mg", "5 mg"] * 10))
    assert not looks_measured(np.array([f"{n}{'abcdef'[n % 6]}" for n in range(30)]))


def test_several_values_taken_as_censored_are_named(read):
    with pytest.warns(UserWarning, match="'alive', 'deceased' count as censored"):
        read("bag,t,s a,1,dead b,2,deceased c,3,alive", time_column="t", event_column="s=dead")


@pytest.mark.parametrize("values", [("50", "61", "72"), ("1-May", "2-May", "3-May")])
def test_another_cohort_is_not_joined_by_values_that_agree_by_chance(tmp_path, values):
    write_bags(BAGS, None, tmp_path / "bags.npz")
    tables = [tmp_path / "own.csv", tmp_path / "other.csv"]
    tables[0].write_text("bag,seen,label\na,{},p\nb,{},q\nc,{},\n".format(*values))
    tables[1].write_text(f"bag,seen,label\nx,{values[2]},p\ny,7,q\nz,8,q\n")
    with pytest.raises(ValueError, match="No id in column 'bag'"):
        read_bags(tmp_path / "bags.npz", labels=tables)
