"""Long tables as people save them: each gives the clean result, or a message naming the cause."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from bagwise import Bags, BagwiseWarning, PoolingClassifier, read_bags
from bagwise.reading.read import read_contents

IDS = ["001", "01", "a.b.c", "1.10", "é 1", "7"]
LABELS = ["luad", "lusc"] * 3
X = np.random.default_rng(0).normal(size=(18, 3)).round(2)
HEADER = ["bag", "label", "f1", "f2", "f3"]
ROWS = [[IDS[row // 3], LABELS[row // 3], *map(str, X[row])] for row in range(18)]


def lines(rows, separator=","):
    return "".join(separator.join(row) + "\n" for row in rows)


def edited(row, column, cell):
    rows = [list(each) for each in ROWS]
    rows[row][column] = cell
    return lines([HEADER, *rows])


def with_column(name, cells):
    return lines([[*HEADER, name], *([*r, str(c)] for r, c in zip(ROWS, cells, strict=True))])


CLEAN = lines([HEADER, *ROWS])
COMMAS = [[*row[:2], *(cell.replace(".", ",") for cell in row[2:])] for row in ROWS]


@pytest.fixture
def read(tmp_path):
    def read(text, name="bags.csv", **options):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return read_contents(tmp_path / name, **options)

    return read


def assert_clean(contents):
    assert contents.bags.ids.tolist() == IDS
    assert contents.y.tolist() == LABELS
    assert contents.bags.sizes.tolist() == [3] * 6
    np.testing.assert_array_equal(contents.bags.instances, X)


SAME = {
    "clean": CLEAN,
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "tabs": lines([HEADER, *ROWS], "\t"),
    "decimal commas": lines([HEADER, *COMMAS], ";"),
    "quoted decimal commas": lines([[f'"{c}"' for c in row] for row in [HEADER, *COMMAS]]),
    "spaces and quotes": lines([[f'"{c}"' for c in row] for row in [HEADER, *ROWS]], ", "),
    "padded cells": lines([HEADER, *ROWS], " , "),
    "title": "Slides, March\n\n" + CLEAN,
    "padded details": "Patient:,all,,,\n,,,,\n" + CLEAN,
    "separator line": "sep=;\n" + lines([HEADER, *ROWS], ";"),
    "blank rows": lines([HEADER, [], *ROWS[:4], [""] * 5, ["  "], *ROWS[4:], [], []]),
    "header spelling": lines([[" Bag ID", "CLASS ", *HEADER[2:]], *ROWS]),
    "empty last column": CLEAN.replace("\n", ",\n"),
    "typographic minus": CLEAN.replace("-", "−"),
    "numbered features": lines([["bag", "label", "0", "1", "2"], *ROWS]),
}
TOLD = {
    "index": (lines([["", *HEADER], *([str(n), *r] for n, r in enumerate(ROWS))]), "index"),
    "row names of R": (lines([HEADER, *([str(n + 1), *r] for n, r in enumerate(ROWS))]), "index"),
    "no header": (lines(ROWS), "column 1 as the bag"),
    "no header, label first": (lines([[r[1], r[0], *r[2:]] for r in ROWS]), "column 2 as the bag"),
    "no header, label last": (lines([[r[0], *r[2:], r[1]] for r in ROWS]), "column 5 as the label"),
    "text": (with_column("remark", ["fine", "", "blurred"] * 6), "'remark'"),
    "counter in bag": (with_column("n", [2, 3, 1] * 6), "'n'.*numbers the rows"),
    "counter in file": (with_column("n", range(118, 100, -1)), "'n'.*numbers the rows"),
    "counter of bags": (with_column("n", np.repeat([2, 0, 1, 5, 4, 3], 3)), "'n'.*numbers the"),
    "fold": (with_column("fold", [0, 1, 1] * 6), "'fold'"),
    "id in camel case": (with_column("cellId", [n * n % 19 for n in range(18)]), "'cellId'"),
    "no header, label case": (edited(1, 1, "LUAD ").partition("\n")[2], "'LUAD' to mean 'luad'"),
    "label with a period": (edited(1, 1, "luad."), "'luad.' to mean 'luad'"),
    "summaries": (CLEAN + "Mean,,1,2,3\nTotal,18,1,2,3\n", "'Mean', 'Total'"),
    "instance label": (with_column("instance_label", [0, 1, 0] * 6), "'instance_label'"),
    "leak": (with_column("code", np.repeat([4, 9] * 3, 3)), "'code'.*repeats the label"),
    "label case": (edited(1, 1, "LU AD"), "'LU AD' to mean 'luad'"),
    "label once per bag": (edited(1, 1, ""), "1 row.* no label"),
    "totals": (CLEAN + "Total,,1,2,3\n", "'Total'"),
}
REFUSED = {
    "empty": ("", "empty"),
    "header only": (lines([HEADER]), "no data rows"),
    "gap": (edited(4, 3, ""), r"'f2' in line 6 \(bag '01'\).*`drop_incomplete`"),
    "word": (edited(4, 3, "high"), "'f2' in line 6.*'high'"),
    "nan": (edited(4, 3, "NaN"), "NaN.*'f2' in line 6"),
    "infinity": (edited(4, 3, "1e999"), "infinite.*'f2' in line 6"),
    "two labels": (edited(4, 1, "luad"), "bag '01' disagree.*line 5.*line 6"),
    "no id": (edited(4, 0, ""), "bag id is empty in line 6"),
    "long row": (edited(4, 3, "1,5"), "Line 6 has 6"),
    "open quote": (edited(4, 1, '"lusc'), "Line 6.*quote"),
    "short row": (lines([["bag", "f1", "f2", "label"], "a120", "a10", "b341"]), "Line 3 has 3"),
    "thousands": (edited(4, 3, '"1,234"'), "line 6.*`decimal`"),
    "both marks": (lines([HEADER, ["a", "b", "1.234", "1", "1"], *COMMAS], ";"), "`decimal`"),
    "no bag": (CLEAN.replace("bag", "thing"), "`bag_column`.*'thing'"),
    "twin labels": (with_column("Label", ["x"] * 18), "both named"),
    "twin features": (CLEAN.replace("f2", "f1"), "named 'f1'"),
    "cp1252": (CLEAN.encode("cp1252"), "`encoding`"),
    "utf-16": (CLEAN.encode("utf-16"), "`encoding`"),
    "no header, no clue": (lines([map(str, row) for row in X]), "`bag_column`"),
    "no header, a bag a row": ("a,x,1.5\nb,x,2.5\nc,y,0.5\n", "`bag_column`"),
    "slides numbered by patient": ("patient,slide,f\np,1,1\nq,1,5\n", "more than one 'patient'"),
    "sample or patient": ("sample,patient,f\ns1,p,1\ns2,p,5\n", "Either 'sample'.*'patient'"),
}


@pytest.mark.parametrize("name", SAME)
def test_gives_the_clean_result(read, name):
    contents = read(SAME[name])
    assert_clean(contents)
    assert contents.bags.origins["row"].tolist() == list(range(18))
    assert not contents.warnings


@pytest.mark.filterwarnings("ignore:There is no header")
@pytest.mark.parametrize("name", TOLD)
def test_gives_the_clean_result_and_says_what_it_took(tmp_path, name):
    text, told = TOLD[name]
    (tmp_path / "bags.csv").write_text(text, "utf-8")
    with pytest.warns(BagwiseWarning, match=told):
        bags, y = read_bags(tmp_path / "bags.csv")
    assert (bags.ids.tolist(), y.tolist()) == (IDS, LABELS)
    np.testing.assert_array_equal(bags.instances, X)


@pytest.mark.parametrize("name", REFUSED)
def test_names_the_cause(read, name):
    text, message = REFUSED[name]
    with pytest.raises(ValueError, match=f"bags.csv: .*{message}"):
        read(text)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_encoding_settles_it(read, encoding):
    assert_clean(read(CLEAN.encode(encoding), encoding=encoding))


@pytest.mark.parametrize(("cells", "mark"), [("1.234;1.234,5", ","), ("1,234;1 234.5", ".")])
def test_decimal_settles_it(read, cells, mark):
    contents = read(f"bag;a;b\nx;{cells}\n", decimal=mark)
    assert contents.bags.instances.tolist() == [[1234, 1234.5]]


def test_options_override_each_guess(read):
    text = with_column("n", [0, 1, 2] * 6).replace("bag,label", "thing,kind")
    options = {"bag_column": "Thing", "label_column": 2, "ignore_columns": "f2"}
    assert read(text, keep_columns=["n"], **options).bags.feature_names == ("f1", "f3", "n")
    with pytest.raises(ValueError, match="no column 'f9' for `ignore_columns`"):
        read(CLEAN, ignore_columns=["f9"])
    cased = CLEAN.replace("01,lusc", "01,LUSC")
    assert set(read(cased, exact_labels=True).y) == {"luad", "lusc", "LUSC"}


@pytest.mark.parametrize("name", ["fold", "Index", "split", "group", "patch"])
def test_a_measurement_stays_whatever_its_name(read, name):
    contents = read(CLEAN.replace("f2", name))
    assert_clean(contents)
    assert not contents.warnings


def test_a_bag_may_be_named_like_a_summary(read):
    assert read(CLEAN + "mean,luad,1,2,3\n").bags.ids[-1] == "mean"


def test_a_counter_with_gaps_is_pointed_out(read):
    assert "'n' is a feature, but rises" in read(with_column("n", range(5, 59, 3))).warnings[0]


@pytest.mark.parametrize(("n_bags", "kept"), [(18, ("f",)), (4, ("f", "sick"))])
def test_an_indicator_of_the_class_is_a_leak_unless_it_can_be_chance(read, n_bags, kept):
    classes = "abc" if n_bags > 4 else "ab"
    labels = [classes[n % len(classes)] for n in range(n_bags)]
    rows = [[f"b{n}", y, f"0.{n}1", str(int(y == "a"))] for n, y in enumerate(labels)]
    contents = read(lines([["bag", "label", "f", "sick"], *rows * 2]))
    assert contents.bags.feature_names == kept
    assert "'sick'" in contents.warnings[0]


def test_faults_far_below_the_sampled_rows_are_found(read):
    text = CLEAN + lines(ROWS * 20)
    with pytest.raises(ValueError, match=r"'f3' in line 380.*'oops'"):
        read(text + "7,lusc,1,2,oops\n")


def test_shuffled_rows_are_gathered_and_remember_their_place(read):
    order = np.random.default_rng(1).permutation(18)
    contents = read(lines([HEADER, *(ROWS[row] for row in order)]))
    bags = contents.bags
    np.testing.assert_array_equal(bags.instances, X[order][bags.origins["row"]])
    for id_, bag, label in zip(bags.ids, bags, contents.y, strict=True):
        start = 3 * IDS.index(id_)
        assert sorted(bag.tolist()) == sorted(X[start : start + 3].tolist())
        assert label == LABELS[IDS.index(id_)]


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["1.0", "", "0.0", "1"], ["1", "", "0", "1"]),
        (["+1", "-1", "+1", "1"], ["+1", "-1", "+1", "+1"]),
        (["None", "NA", "case", "case"], ["None", "", "case", "case"]),
        (["01", "1", "1.5", "True"], ["01", "1", "1.5", "True"]),
    ],
)
def test_labels(read, cells, labels):
    rows = [[f"b{n}", str(n * n / 7), cell] for n, cell in enumerate(cells)]
    assert read(lines([["bag", "f", "label"], *rows])).y.tolist() == labels


def test_a_guessed_bag_column_that_never_repeats_is_pointed_out(read):
    assert "each row is a bag" in read("id,batch,f\n4,1,0.5\n5,1,0.2\n").warnings[0]


def test_listed_labels_are_not_made_a_class(read, tmp_path):
    text = CLEAN.replace("7,lusc", "7,lusc;luad")
    assert read(text, single_label=True).y.tolist() == LABELS[:5]
    with pytest.raises(ValueError, match="`single_label`"):
        read_bags(tmp_path / "bags.csv")


def test_groups_are_found_by_name(read):
    patients = np.repeat([11, 11, 12, 12, 13, 13], 3)
    contents = read(with_column("Patient ID", patients))
    assert_clean(contents)
    assert contents.bags.groups.tolist() == ["11", "11", "12", "12", "13", "13"]
    assert read(with_column("group", [row[1] for row in ROWS])).bags.groups is None
    arms = ([*row, row[1], str(patient)] for row, patient in zip(ROWS, patients, strict=True))
    assert set(read(lines([[*HEADER, "group", "patient"], *arms])).bags.groups) == {
        "11",
        "12",
        "13",
    }
    assert len(set(read(with_column("patient", ["NA"] * 12 + ["p"] * 6)).bags.groups)) == 5
    with pytest.raises(ValueError, match="bag '001' disagree on the group"):
        read(with_column("site", range(18)), group_column="site")


def test_a_model_gets_the_columns_that_it_was_fitted_on(read):
    counted = with_column("n", [0, 1, 2] * 6)
    training = read(counted, keep_columns=["n"])
    model = PoolingClassifier().fit(training.bags, training.y)
    reversed_columns = lines(line.split(",")[::-1] for line in counted.upper().splitlines())
    contents = read(reversed_columns, model=model)
    np.testing.assert_array_equal(contents.bags.instances, training.bags.instances)
    assert contents.y.tolist() == LABELS
    with pytest.raises(ValueError, match="lacks 1 of the 4 feature columns expected: 'n'"):
        read(CLEAN, model=model)


def test_a_model_settles_a_table_without_header_or_labels(read):
    model = PoolingClassifier().fit(np.c_[X[:, :2], [0, 1] * 9].reshape(6, 3, 3), LABELS)
    rows = [[row[0], *row[2:4], str(n // 9)] for n, row in enumerate(ROWS)]
    contents = read(lines(rows), model=model)
    assert (contents.y, contents.bags.n_features) == (None, 3)


def test_a_model_matches_names_in_other_spelling_but_not_other_signs(read):
    training = read(CLEAN.replace("f1,f2", "mean_area,CD4+"))
    model = PoolingClassifier().fit(training.bags, training.y)
    contents = read(CLEAN.replace("f1,f2", "Mean Area,cd4+"), model=model)
    assert contents.bags.feature_names == ("mean_area", "CD4+", "f3")
    with pytest.raises(ValueError, match="lacks 1"):
        read(CLEAN.replace("f1,f2", "mean_area,CD4-"), model=model)
    with pytest.raises(ValueError, match="Several columns are named 'f3'"):
        read("bag,mean_area,CD4+,f3,f3\na,1,2,3,4\n", model=model)


@pytest.mark.parametrize("n_rows", [1, 3, 18])
def test_a_counter_left_out_in_training_is_left_out_of_a_few_rows(read, n_rows):
    rows = [[row[0], str(n % 3), *row[2:]] for n, row in enumerate(ROWS)]
    model = PoolingClassifier().fit(read(lines(rows), bag_column=1).bags, LABELS)
    contents = read(lines(rows[:n_rows]), bag_column=1, model=model)
    np.testing.assert_array_equal(contents.bags.instances, X[:n_rows])


def write_workbook(path, sheets):
    with xlsxwriter.Workbook(path) as workbook:
        for name, rows in sheets.items():
            sheet = workbook.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number + 1, 1, row)


def test_workbook(tmp_path):
    path = tmp_path / "bags.xlsx"
    typed = [[7 if row[0] == "7" else row[0], row[1], *map(float, row[2:])] for row in ROWS]
    sheets = {"Notes": [["By", "me"], ["On", "Monday"]], "A": [["Title"], [], HEADER, *typed]}
    write_workbook(path, sheets)
    assert_clean(read_contents(path))
    write_workbook(path, sheets | {"B": [HEADER, *typed[:3]]})
    with pytest.raises(ValueError, match="`sheet`"):
        read_contents(path)
    assert len(read_contents(path, sheet="B").bags) == 1


def test_merged_cells_fill_their_rows(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "bags.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row(0, 0, HEADER)
        for row, values in enumerate(X):
            sheet.write_row(row + 1, 2, values)
        for bag, column in np.ndindex(6, 2):
            sheet.merge_range(3 * bag + 1, column, 3 * bag + 3, column, ROWS[3 * bag][column])
    assert_clean(read_contents(tmp_path / "bags.xlsx"))


def test_parquet_with_a_column_of_vectors(tmp_path):
    columns = {"bag": np.repeat(IDS, 3), "label": np.repeat(LABELS, 3), "embedding": X.tolist()}
    frame = pl.DataFrame(columns).with_columns(pl.col("label").cast(pl.Categorical))
    frame.write_parquet(tmp_path / "bags.parquet")
    assert_clean(read_contents(tmp_path / "bags.parquet"))


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("labels", [[1, -1] * 3, [True, False] * 3, LABELS])
def test_frames_keep_the_type_of_their_labels(library, labels):
    features = dict(zip("abc", X.T, strict=True))
    frame = library.DataFrame({"bag": np.repeat(IDS, 3), "label": np.repeat(labels, 3)} | features)
    with warnings.catch_warnings(action="error"):
        bags, y = read_bags(frame)
    assert y.tolist() == labels
    assert y.dtype.kind == np.array(labels).dtype.kind
    np.testing.assert_array_equal(bags.instances, X)
    assert Bags.from_frame(frame, ignore_columns=["b"]).feature_names == ("a", "c")


def test_pandas_frame_with_numbered_columns_and_missing_labels():
    labels = pd.Categorical(np.repeat([*LABELS[:5], None], 3))
    bags, y = read_bags(pd.DataFrame(X).assign(bag=np.repeat(range(6), 3), label=labels))
    assert bags.feature_names == ("0", "1", "2")
    assert y.tolist() == [*LABELS[:5], ""]


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "npz", "mat", "h5", "npy", "arff", "xls"])
@pytest.mark.parametrize("content", [b"", b"not this kind of file\n" * 20])
def test_foreign_files_are_refused(read, suffix, content):
    with pytest.raises(ValueError, match=f"bags.{suffix}: "):
        read(content, f"bags.{suffix}")


def test_a_table_too_large_for_memory_is_refused(read, monkeypatch):
    monkeypatch.setenv("BAGWISE_MEMORY_GB", "1e-7")
    with pytest.raises(ValueError, match="GB of memory"):
        read(CLEAN)
