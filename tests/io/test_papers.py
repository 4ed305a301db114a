"""Tables of titles and abstracts, as databases name and fill their columns."""

import polars as pl
import pytest

from bagwise import PoolingClassifier
from bagwise.reading.read import read_contents
from bagwise.tables.records import without_placeholder

pytestmark = pytest.mark.filterwarnings("ignore::bagwise.BagwiseWarning")

TITLES = [f"On {word}" for word in ("bees", "wasps", "ants", "moths", "flies", "lice")]
TEXTS = [" ".join(f"word{n * 30 + k}" for k in range(30)) for n in range(6)]


def read(columns, **keywords):
    frame = pl.DataFrame(columns | {"label": [0, 1] * 3})
    return read_contents(
        frame, **(keywords if "model" in keywords else keywords | {"encoder": "tfidf"})
    )


@pytest.mark.parametrize(
    ("text", "is_blank"),
    [
        ("NO_ABSTRACT", True),
        ("There is no abstract available for this item", True),
        ("No abstract available. © 2019 The Authors", True),
        ("No abstract thought in apes", False),
        ("The Record", False),
        ("没有人", False),
    ],
)
def test_placeholders_are_blank_and_short_titles_are_not(text, is_blank):
    assert without_placeholder(text) == ("" if is_blank else text)


@pytest.mark.parametrize("name", ["Subject", "File"])
def test_a_paper_s_field_or_file_neither_names_nor_groups_it(name):
    bags = read({name: [*"aabbcc"], "Study title": TITLES, "Abstract": TEXTS}).bags
    assert len(bags) == 6
    assert bags.groups is None


def test_long_text_that_is_not_read_is_named():
    contents = read({"Title": TITLES, "Description": TEXTS})
    assert any("adds the text of: 'Description'" in text for text in contents.warnings)


def test_titles_that_are_not_read_are_named():
    contents = read({"Titel": [text[:60] for text in TEXTS], "Abstract": TEXTS[:3] * 2})
    assert any("adds the text of: 'Titel'" in text for text in contents.warnings)


def test_a_short_abstract_that_papers_share_is_blank_in_any_language():
    contents = read({"title": TITLES, "abstract": ["Sin resumen"] * 3 + TEXTS[3:]})
    assert contents.records["text"].tolist()[2:4] == [TITLES[2], f"{TITLES[3]}\n\n{TEXTS[3]}"]
    assert "'Sin resumen'" in contents.warnings[0]


@pytest.mark.parametrize("header", ["Titel;Zusammenfassung\n", ""])
def test_a_header_above_sentences_is_no_record(tmp_path, header):
    (path := tmp_path / "x.csv").write_text(header + "".join(f"{t[:60]};{t}\n" for t in TEXTS))
    assert len(read_contents(path, encoder="tfidf").bags) == 6


def test_a_lone_column_of_titles_is_not_cut_at_its_spaces(tmp_path):
    titles = [f"{title}, and more" for title in TITLES]
    (path := tmp_path / "x.csv").write_text("\n".join(["Title", *titles]))
    assert read_contents(path, encoder="tfidf").records["title"].tolist() == titles


def test_a_model_reads_the_text_that_it_was_fitted_on():
    columns = {"title": TITLES, "notes": TEXTS}
    first = read(columns, keep_columns=["notes"])
    model = PoolingClassifier().fit(first.bags, first.y)
    again = read(columns | {"summary": TEXTS[::-1]}, model=model)
    assert again.records["text"].tolist() == first.records["text"].tolist()


def test_the_ways_to_store_an_accent_or_a_space_give_one_text():
    titles = ["Cafe\u0301\xa0bees", *TITLES[1:]]
    assert read({"title": titles}).records["text"][0] == "Caf\xe9 bees"


def test_the_tags_of_web_of_science_may_be_in_lower_case(tmp_path):
    rows = [f"J\t{title}\tsome keywords\tWOS:{n}" for n, title in enumerate(TITLES)]
    (tmp_path / "recs.txt").write_text("\n".join(["pt\tti\tid\tut", *rows]))
    assert read_contents(tmp_path / "recs.txt", encoder="tfidf").bags.ids[5] == "WOS:5"
