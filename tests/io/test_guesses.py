"""What is guessed is checked against the data, stated, stored, and refused when in doubt."""

import numpy as np
import polars as pl
import pytest

from bagwise import PoolingClassifier, read_bags, write_bags
from bagwise.evaluation import Dataset, GivenSplit
from bagwise.reading.likeness import likeness
from bagwise.reading.near_copies import find_near_copies
from bagwise.reading.read import read_contents
from bagwise.reading.subsets import without_test_bags
from bagwise.reading.targets import kind_of_labels

pytestmark = pytest.mark.filterwarnings("ignore::bagwise.BagwiseWarning")

RNG = np.random.default_rng(0)
PATIENTS = np.repeat(range(24), 4)
SLIDES = [f"s{n}" for n in range(96)]
LABELS = RNG.permutation(24)[PATIENTS] % 2
OWN_LOOK = RNG.normal(size=(24, 4))[PATIENTS]


def table(centres=0, **columns):
    """Three noisy instances around each bag's centre."""
    columns = {"slide": SLIDES, "label": LABELS} | columns
    n_bags = len(columns["slide"])
    noise = np.random.default_rng(1).normal(size=(n_bags, 3, 4))
    X = (noise + np.broadcast_to(centres, (n_bags, 4))[:, None]).reshape(-1, 4)
    rows = {name: np.repeat(v, 3) for name, v in columns.items() if v is not None}
    return pl.DataFrame(rows | {f"f{n}": X[:, n] for n in range(4)})


@pytest.fixture
def labels(tmp_path):
    def save(**columns):
        pl.DataFrame(columns).write_csv(tmp_path / "labels.csv")
        return tmp_path / "labels.csv"

    return save


def are_patients(groups):
    return (np.equal.outer(groups, groups) == np.equal.outer(PATIENTS, PATIENTS)).all()


def test_likeness_is_the_share_of_variance_between_ties():
    rng, ties = np.random.default_rng(2), np.repeat(range(150), 4)
    points = rng.normal(size=(150, 6))[ties] + 2 * rng.normal(size=(600, 6))
    assert likeness(points, ties, 0 * ties).share == pytest.approx(1 / 5, abs=0.04)
    assert likeness(points, ties, ties).share == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("cells", [[f"{7 * p:x}" for p in PATIENTS], 3 * PATIENTS + 500])
@pytest.mark.parametrize(
    "label", [LABELS, [0, 1] * 48, LABELS ^ (np.arange(96) % 7 == 0), RNG.normal(size=96)]
)
def test_patients_are_found_under_any_name_whatever_their_labels(cells, label):
    contents = read_contents(table(OWN_LOOK, rat=cells, label=label), task="auto")
    assert are_patients(contents.bags.groups)
    assert not any("Left out" in text or "not a feature" in text for text in contents.warnings)


@pytest.mark.parametrize("form", ["P{p}_{i}.svs", "HE_P{p}_{i}_x", "scan{n}-P{p}", "P{p}{letter}"])
def test_patients_are_found_in_any_part_of_the_ids_and_a_model_finds_them_again(form):
    ids = [form.format(p=p, n=n, i=n % 4, letter="abcd"[n % 4]) for n, p in enumerate(PATIENTS)]
    frame = table(OWN_LOOK, slide=ids, group=["before", "after"] * 48)
    assert are_patients(read_bags(frame)[0].groups)
    model = PoolingClassifier().fit(*read_bags(frame, merge_groups=True))
    assert read_bags(frame.drop("label").head(15), model=model)[0].sizes.tolist() == [12, 3]


def test_patients_are_found_in_several_words_in_the_middle_of_the_ids():
    ids = [f"scan{n}_S{p % 5}-{p // 5}_v{n % 4}" for n, p in enumerate(PATIENTS)]
    assert are_patients(read_bags(table(OWN_LOOK, slide=ids))[0].groups)


def test_ids_in_a_bag_file_are_pointed_out_but_its_groups_come_back(tmp_path):
    bags, y = read_bags(table(OWN_LOOK))
    ids = [f"P{p}_{n}" for n, p in enumerate(PATIENTS)]
    write_bags(bags.replace(ids=ids), y, path := tmp_path / "bags.npz")
    contents = read_contents(path)
    assert contents.bags.groups is None
    assert "`group_column` id_prefix" in contents.warnings[0]
    assert are_patients(read_bags(path, group_column="id_prefix")[0].groups)


def test_our_own_answers_are_no_groups():
    answers = {"prediction": LABELS, "similar_1": [f"{7 * p:x}" for p in PATIENTS]}
    assert read_contents(table(OWN_LOOK, **answers), task="auto").bags.groups is None


def test_what_labels_or_a_trend_explain_makes_no_group():
    age = np.random.default_rng(3).integers(30, 70, 96)
    arm = np.where(LABELS == 0, "healthy", np.where(PATIENTS % 2, "mild", "severe"))
    centres = 3 * LABELS[:, None] + age[:, None] / 20
    frame = table(centres, age=age, group=arm, rack=[f"r{n % 11}" for n in range(96)])
    assert read_bags(frame)[0].groups is None


def test_two_odd_labels_do_not_hide_twelve_patients():
    y = np.arange(24) // 2 % 2
    y[[0, 7]] ^= 1
    frame = table(slide=[f"P{n // 2}_{n % 2}" for n in range(24)], label=y)
    assert len(set(read_bags(frame)[0].groups)) == 12


def test_sites_come_from_a_column_or_barcodes_and_are_kept(tmp_path):
    places = np.array(["Oslo", "Lima", "Pune"])[PATIENTS % 3]
    bags, y = read_bags(table(OWN_LOOK, Hospital=places, patient=PATIENTS))
    for name in ("bags.npz", "bags.csv"):
        write_bags(bags, y, tmp_path / name)
        assert read_bags(tmp_path / name)[0].sites.tolist() == places.tolist()
        assert read_bags(tmp_path / name, merge_groups=True)[0].sites.tolist() == [*places[::4]]
    assert read_bags(table(city=places), site_column="city")[0].sites.tolist() == places.tolist()
    assert read_bags(table(site=np.array(["lung", "skin"])[LABELS]))[0].sites is None
    barcodes = [f"TCGA-A{p % 3}-{1000 + p}-01Z-DX{n}" for n, p in enumerate(PATIENTS)]
    bags, _ = read_bags(table(slide=[*barcodes[:-1], "C3L-01"]))
    assert (set(bags.sites), len(set(bags.groups))) == ({"A0", "A1", "A2", "unknown"}, 25)


ROWS = np.arange(288)
IN_ORDER = np.repeat([0, 1], 48)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("cell", np.random.default_rng(4).permutation(400)[:288]),
        ("frame", ROWS // 2),
        ("Time", np.tile([0.1, 0.4, 0.9], 96) + ROWS / 1000),
        ("Centroid X µm", np.sin(ROWS)),
        ("Cells_Location_Center_Y", np.sin(ROWS)),
        ("Time [s]", np.sin(ROWS)),
        ("Clock (HDR-T)", np.sin(ROWS)),
        ("mask", 255 * (ROWS % 3 == 0) * np.repeat(IN_ORDER, 3)),
        ("Metadata_Site", ROWS % 2),
        ("hotspot", (ROWS % 3 == 0) * np.repeat(IN_ORDER, 3)),
    ],
)
def test_bookkeeping_is_left_out_unless_kept(name, values):
    frame = table(label=IN_ORDER).with_columns(pl.Series(name, values))
    contents = read_contents(frame)
    assert contents.bags.feature_names == ("f0", "f1", "f2", "f3")
    assert repr(name) in contents.warnings[0]
    assert name in read_bags(frame, keep_columns=name)[0].feature_names


@pytest.mark.parametrize(
    ("values", "finding"),
    [(np.repeat(LABELS, 3) + np.sin(ROWS) / 3, "gives the label"), (np.sqrt(ROWS), "rises")],
)
def test_a_feature_that_may_leak_is_named(values, finding):
    (warning,) = read_contents(table().with_columns(odd=values)).warnings
    assert "'odd'" in warning and finding in warning


def long_table(n_bags, size, labels, **columns):
    """Noise with these further columns, in rows of random order."""
    rng = np.random.default_rng(6)
    known = {"bag": np.repeat(SLIDES[:n_bags], size), "label": np.repeat(labels, size)}
    noise = {f"f{n}": rng.normal(size=n_bags * size) for n in range(4)}
    frame = pl.DataFrame(known | noise | {name: np.ravel(v) for name, v in columns.items()})
    return frame[rng.permutation(len(frame))]


TURNS = np.arange(24) % 2
EVEN = np.random.default_rng(7).random((24, 30))


@pytest.mark.parametrize(
    "values",
    [
        np.cumsum(EVEN).reshape(24, 30),  # one clock for all
        (EVEN[:, :15] * (60 + 140 * TURNS[:, None])).round(),  # a longer run in one class
        EVEN + 0.4 * TURNS[:, None],  # another corner of the slide
    ],
)
def test_a_clock_or_position_is_named_in_any_order_of_rows(values):
    frame = long_table(*values.shape, TURNS, odd=values)
    (warning,) = read_contents(frame).warnings
    assert "'odd'" in warning and "like a clock or a position" in warning
    assert not read_contents(frame, keep_columns="odd").warnings


def test_an_even_spread_or_a_moderate_marker_raises_no_alarm():
    marker = np.random.default_rng(8).normal(size=(24, 30)) + 1.5 * TURNS[:, None]
    assert not read_contents(long_table(24, 30, TURNS, even=EVEN, marker=marker)).warnings


@pytest.mark.parametrize("size", [4, 6, 10, 20])
def test_keys_or_a_wider_spread_in_one_class_are_no_clock(size):
    noise = np.random.default_rng(12).normal(size=(2, 60, size))
    labels = np.arange(60) % 2
    keys = noise[0] + 7 * labels[:, None] * (np.arange(size) == 0)
    frame = long_table(60, size, labels, keys=keys, spread=noise[1] * (1 + 3 * labels[:, None]))
    assert not read_contents(frame).warnings


ACIDITY = np.random.default_rng(9).normal(7, 1, 60)


@pytest.mark.parametrize(
    "labels", [abs(ACIDITY - 7) < 0.6, abs(ACIDITY - 7), np.floor(ACIDITY).astype(int) % 2]
)
@pytest.mark.parametrize("size", [1, 5])
def test_a_feature_that_gives_the_label_in_stretches_is_named(labels, size):
    values = ACIDITY[:, None] + np.random.default_rng(10).normal(0, 0.01, (60, size))
    warnings = read_contents(long_table(60, size, labels, pH=values), task="auto").warnings
    assert sum("'pH' is a feature, but all but gives the label" in text for text in warnings) == 1


def test_a_feature_that_made_the_label_is_named_beside_strong_ones():
    strong = np.random.default_rng(11).normal(size=60) + 1.7 * (ACIDITY > 7)
    (warning,) = read_contents(long_table(60, 1, ACIDITY > 7, pH=ACIDITY, strong=strong)).warnings
    assert "Column 'pH' is" in warning


def test_a_feature_that_repeats_the_event_is_left_out():
    frame = table(label=None, time=PATIENTS + 1.5, event=LABELS, died=LABELS).gather_every(3)
    assert read_bags(frame, task="survival")[0].feature_names == ("f0", "f1", "f2", "f3")


@pytest.mark.parametrize("plates", [["A", "B"], [1.0, 2.0]])
def test_ids_that_start_anew_on_each_plate_are_pointed_out(plates):
    frame = table(slide=SLIDES[:48] * 2, label=[0, 1] * 48, plate=np.repeat(plates, 48))
    told = "Column 'plate' divides the 48 bags of 'slide' into 96 parts"
    assert any(told in text for text in read_contents(frame).warnings)


def test_ids_that_differ_only_in_case_are_pointed_out():
    (warning,) = read_contents(table(slide=[*SLIDES[:-1], "S7"])).warnings
    assert "letter case" in warning and "'s7', 'S7'" in warning


def test_a_column_that_marks_only_the_test_bags_in_known_words_is_pointed_out():
    warnings = read_contents(table(part=["learning", "testing"] * 48)).warnings
    assert any("'part' says 'testing'" in text for text in warnings)


def test_strong_or_sorted_features_raise_no_alarm():
    assert not read_contents(table(9 * LABELS[:, None])).warnings
    assert not read_contents(table().sort("slide", "f0")).warnings


NUMBERED, SHUFFLED = np.arange(96) + 1, RNG.permutation(96) + 1


def test_a_running_number_is_never_preferred_and_two_keys_are_a_question(labels):
    data, y = table(slide=NUMBERED, label=None), SHUFFLED % 2
    for key in ({"wsi": [f"{n}.svs" for n in SHUFFLED]}, {"slide_number": SHUFFLED}):
        found = read_bags(data, labels=labels(id=NUMBERED, **key, label=y))[1]
        assert found.astype(int).tolist() == (NUMBERED % 2).tolist()
    for first, second in (("No", "code"), ("sample", "scan")):
        path = labels(**{first: NUMBERED, second: SHUFFLED}, label=y)
        with pytest.raises(ValueError, match=f"`bag_column` '{first}', or `bag_column` '{second}'"):
            read_bags(data, labels=path)
        found = read_bags(data, labels=path, bag_column=second)[1]
        assert found.astype(int).tolist() == (NUMBERED % 2).tolist()


def test_dots_match_dashes_with_a_warning(labels):
    ids = [f"A-{n}" for n in range(96)]
    path = labels(slide=[id_.replace("-", ".") for id_ in ids], label=LABELS)
    contents = read_contents(table(slide=ids, label=None), labels=path)
    assert contents.y.astype(int).tolist() == LABELS.tolist()
    assert "'A.0' is taken as 'A-0'" in contents.warnings[0]


def test_two_labels_are_a_question_unless_they_say_the_same(labels):
    with pytest.raises(ValueError, match="`label_column` 'label', or `label_column` 'class'"):
        read_bags(table(**{"class": PATIENTS % 3}))
    names, data = np.array(["well", "ill"])[LABELS], table(label=None)
    path = labels(slide=SLIDES, label_id=LABELS, label_name=names, stain=PATIENTS % 3)
    assert read_bags(data, labels=path)[1].tolist() == names.tolist()
    with pytest.raises(ValueError, match="`label_column`"):
        read_bags(data, labels=labels(slide=SLIDES, case=LABELS, stain=PATIENTS % 3))


def test_a_class_of_each_cell_is_not_the_label(labels):
    cells = table(label=None).with_columns(Class=np.array(["Tumor", "Stroma"])[ROWS % 2])
    assert read_bags(cells)[1] is None
    assert read_bags(cells, labels=labels(slide=SLIDES, msi=LABELS))[1].tolist()[0] == str(
        LABELS[0]
    )


def test_a_model_takes_the_bag_column_that_it_guessed():
    training = table(slide=np.arange(24), label=LABELS[::4]).rename({"slide": "patient"})
    model = PoolingClassifier().fit(*read_bags(training))
    assert len(read_bags(training.with_columns(sample=np.arange(72) // 2), model=model)[0]) == 24


def test_whole_numbers_are_classes_amounts_or_a_question():
    rng = np.random.default_rng(5)
    assert kind_of_labels(rng.integers(0, 101, 300)) == "regression"
    assert kind_of_labels(rng.integers(0, 12, 300)) == "classification"
    with pytest.raises(ValueError, match="classes or amounts"):
        y = rng.integers(0, 101, 3000)
        read_bags(table(slide=np.arange(3000), label=y), task="auto")


@pytest.mark.parametrize(
    "name",
    [
        "event_free",
        "relapseFree",
        "no_event",
        "in_remission",
        "nonrelapse",
        "event_absent",
        "ongoing",
    ],
)
def test_an_event_that_may_be_inverted_is_a_question(name):
    frame = table(label=None, time=PATIENTS + 1.5, **{name: LABELS})
    with pytest.raises(ValueError, match=f"{name}=0 or {name}=1"):
        read_bags(frame, event_column=name)
    assert read_bags(frame, event_column=f"{name}=0")[1]["event"].tolist() == [*(LABELS == 0)]


@pytest.mark.parametrize(
    ("parts", "n_train"),
    [
        (["train", "external", "excluded"], 32),
        (["Training", "tst", "QC fail"], 32),
        (["train", "test", ""], 32),
        (["", "test", ""], 64),
        (["train_tumor", "test_tumor", "train_normal"], 64),
        (["training set", "external test", "internal validation"], 64),
    ],
)
def test_fit_and_evaluate_agree_on_the_split(parts, n_train):
    contents = read_contents(table(cohort=parts * 32))
    (split,) = GivenSplit().splits(Dataset("d", contents.bags, contents.y, split=contents.split))
    assert (len(split.train), split.test.tolist()) == (n_train, [*range(1, 96, 3)])
    assert without_test_bags(contents).bags.ids.tolist() == contents.bags.ids[split.train].tolist()


def test_a_blank_label_is_no_mark_and_a_clinical_test_no_split():
    contents = read_contents(table(label=["a", "", ""] * 32, split=["train", "", "test"] * 32))
    assert without_test_bags(contents).y.tolist() == ["a", ""] * 32
    assert read_contents(table(test=["yes", "no"] * 48)).split is None
    assert read_contents(table(is_test=["yes", "no"] * 48)).split.tolist()[:2] == ["test", "train"]


WORDS = [f"w{n}" for n in range(300)]
TEXTS = [" ".join(RNG.choice(WORDS, 30)) for _ in range(12)]


def test_near_copies_are_found_and_common_words_are_not():
    texts = [
        *TEXTS,
        f"{TEXTS[3].upper()}. (c) A press",
        TEXTS[5][:80],
        "Editorial",
        "Editorial",
        "",
    ]
    assert find_near_copies(texts).tolist() == [*range(12), 3, 5, 14, 15, 16]


def papers(**columns):
    return pl.DataFrame({"title": [t[:20] for t in TEXTS], "abstract": TEXTS} | columns)


def test_documents_keep_their_ids_when_sorted_and_copies_share_a_group():
    frame = papers(score=np.linspace(0, 1, 12))
    frame = pl.concat([frame, frame.head(1)])
    first, second = (read_contents(f, encoder="tfidf") for f in (frame, frame.sort("title")))
    titles = [dict(zip(c.bags.ids, c.records["title"], strict=True)) for c in (first, second)]
    assert titles[0] == titles[1] and len(titles[0]) == 13
    assert first.bags.groups[0] == first.bags.groups[-1] and len(set(first.bags.groups)) == 12


def test_documents_ids_placeholders_and_kept_columns(labels):
    columns = {"Author(s) ID": WORDS[:12], "EID": SLIDES[:12], "keywords": ["bees"] * 12}
    frame = papers(**columns, abstract=["[No abstract available]", *TEXTS[1:]])
    contents = read_contents(frame, encoder="tfidf", keep_columns="keywords")
    assert contents.bags.ids.tolist() == SLIDES[:12]
    assert contents.records["text"][0] == f"{TEXTS[0][:20]}\n\nbees"
    with pytest.raises(ValueError, match="'1' has two titles"):
        read_bags(papers(id=[1, 1, *range(2, 12)]), encoder="tfidf")
    contents = read_contents(papers(), encoder="tfidf", labels=labels(id=[2], label=["hit"]))
    assert contents.y.tolist()[:3] == ["", "hit", ""]
    assert "row numbers" in contents.warnings[0]


def test_near_copies_in_a_folder_share_a_group(tmp_path):
    for n, text in enumerate([*TEXTS, f"{TEXTS[2]} Reprinted."]):
        (tmp_path / f"{n:02}.txt").write_text(text)
    groups = read_bags(tmp_path, encoder="tfidf")[0].groups
    assert groups[2] == groups[-1] and len(set(groups)) == 12


def test_patients_in_the_ids_replace_a_group_column_of_visits_but_not_one_of_patients():
    ids = [f"P{p}_{n % 4}" for n, p in enumerate(PATIENTS)]
    assert are_patients(read_bags(table(OWN_LOOK, slide=ids, group=np.arange(96) % 7))[0].groups)
    words = np.arange(96) % 32
    looks = 3 * OWN_LOOK + np.random.default_rng(3).normal(size=(32, 4))[words]
    for name in ("group", "subject"):
        assert are_patients(read_bags(table(looks, word=words, **{name: PATIENTS}))[0].groups)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("donor", ["living", "deceased"]),
        ("patient", ["1", "0"]),
        ("subject", ["art", "law", "maths"]),
    ],
)
def test_a_few_kinds_under_a_patient_s_name_are_no_groups(name, cells):
    assert read_bags(table(**{name: np.resize(cells, 96)}))[0].groups is None
    assert len(set(read_bags(table(patient=np.resize(["P1", "P2"], 96)))[0].groups)) == 2


def test_patients_are_found_in_digits_that_run_together_but_not_in_a_running_number():
    ids = [f"S{p:03d}{n % 4}" for n, p in enumerate(PATIENTS)]
    assert are_patients(read_bags(table(OWN_LOOK, slide=ids))[0].groups)
    assert read_bags(table(label=np.repeat([0, 1], 48)))[0].groups is None


def test_patients_are_found_in_the_ids_of_many_bags():
    people = np.random.default_rng(0).permutation(6000) // 2
    ids = [f"scan{n}-P{p}" for n, p in enumerate(people)]
    looks = np.random.default_rng(1).normal(size=(3000, 4))[people]
    assert len(set(read_bags(table(looks, slide=ids, label=people % 2))[0].groups)) == 3000


def test_a_few_alike_starts_of_ids_are_pointed_out():
    ids = [f"M{n // 24}-{n % 24}" for n in range(96)]
    contents = read_contents(table(3 * OWN_LOOK[::4][np.arange(96) // 24], slide=ids))
    assert any("('M0' of 'M0-0') are alike" in text for text in contents.warnings)


def test_in_bags_of_one_row_a_patient_s_number_is_the_group_and_a_count_is_a_feature():
    numbers = np.random.default_rng(4).permutation(900)[PATIENTS]
    frame = table(3 * OWN_LOOK, rat=numbers).gather_every(3)
    bags, y = read_bags(frame)
    assert are_patients(bags.groups)
    assert list(bags.feature_names) == ["f0", "f1", "f2", "f3"]
    assert read_bags(frame, model=PoolingClassifier().fit(bags, y))[0].n_features == 4
    assert read_bags(frame, keep_columns=["rat"])[0].n_features == 5
    counted = read_bags(table(PATIENTS[:, None] * np.ones(4), atoms=PATIENTS).gather_every(3))[0]
    assert counted.groups is None
    assert counted.n_features == 5


@pytest.mark.parametrize("form", ["{:03d}", "slide_{}", "{}.isyntax"])
def test_a_running_number_is_no_key_while_another_column_hides_the_ids(labels, form):
    order = np.random.default_rng(0).permutation(96) + 1
    data = table(slide=np.arange(1, 97), label=None)
    path = labels(No=range(1, 97), scan=[form.format(n) for n in order], label=order % 2)
    with pytest.raises(ValueError, match="so do the numbers in column 'scan'"):
        read_bags(data, labels=path)
    assert read_bags(data, labels=path, bag_column="No")[1].tolist() == list(map(str, order % 2))
    path = labels(No=range(1, 97), scan=[form.format(n) for n in range(1, 97)], label=order % 2)
    assert read_bags(data, labels=path)[1].tolist() == list(map(str, order % 2))


def test_an_unnamed_index_is_not_the_column_that_nobody_asked_for(labels):
    path = labels(**{"": range(96), "slide": SLIDES, "label": LABELS})
    assert not read_contents(table(label=None), labels=path).warnings


def test_a_column_about_the_labels_is_not_the_label(labels):
    path = labels(slide=SLIDES, msi=LABELS, label_source=["registry", "reader"] * 48)
    with pytest.raises(ValueError, match="Say which one holds the label"):
        read_bags(table(label=None), labels=path)


def test_the_ages_of_many_bags_are_amounts():
    assert kind_of_labels(np.random.default_rng(0).integers(20, 80, 2000)) == "regression"


@pytest.mark.parametrize(("n_bags", "spread"), [(16, 1.2), (96, 15)])
def test_a_counter_is_left_out_after_filtering_and_sorting(n_bags, spread):
    frame = table().head(3 * n_bags)
    numbers = np.random.default_rng(0).choice(int(spread * len(frame)), len(frame), replace=False)
    assert read_bags(frame.with_columns(cell=np.sort(numbers)).sort("f0"))[0].n_features == 4
