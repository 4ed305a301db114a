"""Exports of references, in each format and as people save them."""

import pytest

from bagwise import read_bags
from bagwise.io.references import find_exports, read_exports
from bagwise.tables.remarks import Remarks

for module in ("rispy", "bibtexparser", "Bio"):
    pytest.importorskip(module)

TITLES = ["Soil fungi in dry years", "Café bees & 5% of hives"]
ABSTRACT = "Fungi fell in dry soil. Roots recovered."
EXPORTS = {
    "a.ris": (
        f"TY  - JOUR\nT1  - {TITLES[0]}\nAB  - Fungi fell in\ndry soil.\nAB  - Roots recovered.\n"
        "DO  - https://doi.org/10.1000/Soil\nER  - \n\n"
        f"TY  - JOUR\nTI  - {TITLES[1]}\nN2  - [No abstract available]\nID  - 2\nER  -"
    ),
    "a.nbib": (
        f"PMID- 71\nTI  - {TITLES[0]}\nLID - S01 [pii]\nLID - 10.1000/soil [doi]\n"
        f"AB  - Fungi fell in dry\n      soil. Roots recovered.\n\nPMID- 72\nTI  - {TITLES[1]}\n"
    ),
    "a.bib": (
        "@comment{mine}\n@ARTICLE{Li2020,\n Title={{Soil} fungi in dry years},\n"
        f' abstract="{ABSTRACT}", doi={{10.1000/soil}}, note={{a}}, note={{b}}}}\n'
        "@article{Li2020,\n title={Caf\\'{e} bees \\& 5% of hives}}\n"
    ),
    "a.ciw": (
        "FN Web of Science\nVR 1.0\nPT J\nTI Soil fungi in\n   dry years\n"
        f"AB {ABSTRACT}\nDI 10.1000/soil\nUT WOS:1\nER\n\nPT J\nTI {TITLES[1]}\nUT WOS:2\nER\n\nEF"
    ),
    "a.tsv": (
        f'PT\tTI\tID\tAB\tDI\tUT\nJ\t{TITLES[0]}\t"DRY\t{ABSTRACT}\t10.1000/soil\tWOS:1\t\n'
        f"J\t{TITLES[1]}\t\t\t\tWOS:2\t\n"
    ),
}
SAVED = {
    "as exported": lambda text: text,
    "on Windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "double-spaced": lambda text: text.replace("\n", "\n\n"),
    "twice": lambda text: f"{text}\n\ufeff{text}",
}


@pytest.fixture
def read(tmp_path):
    def read(files, remarks=None):
        for name, text in files.items():
            (tmp_path / name).write_bytes(text.encode())
        table = read_exports(tmp_path, find_exports(tmp_path), "utf-8", remarks or Remarks())
        return {
            name: cells.to_list() for name, cells in zip(table.names, table.columns, strict=True)
        }

    return read


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("name", EXPORTS)
def test_every_format_gives_the_same_records(read, name, saved, as_text):
    records = read({"a.txt" if as_text or name == "a.tsv" else name: SAVED[saved](EXPORTS[name])})
    assert (records["title"], records["abstract"]) == (TITLES, [ABSTRACT, ""])
    assert records["doi"] == ["10.1000/soil", ""]
    assert len(set(records["id"])) == 2


def ris(*records):
    return "".join(f"TY  - JOUR\nID  - {key}\nTI  - {title}\nER  - \n" for key, title in records)


def test_ids_survive_sorting_and_are_never_shared(read):
    def ids(*records):
        found = read({"a.ris": ris(*records)})
        return dict(zip(found["title"], found["id"], strict=True))

    before = ids((1, "Ants"), (2, "Bees"), ("Li20", "Cod"), ("Li20", "Deer"))
    assert before == ids(("Li20", "Deer"), ("Li20", "Cod"), (1, "Bees"), (2, "Ants"))
    assert len(set(before.values())) == 4


def test_a_paper_from_two_databases_is_kept_once(read):
    records = read({name: EXPORTS[name] for name in ("a.ris", "a.nbib")}, remarks := Remarks())
    assert records["title"].count(TITLES[0]) == 1
    assert "1 of the 4 records repeat" in remarks.warnings[0]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.ris", ris((1, "Ants"), (2, "Bees")).removesuffix("ER  - \n"), "only 1 is whole"),
        ("a.bib", "@article{a,\n title={Ants,\n}\n@article{b,\n title={Bees}}", "line 1"),
        ("a.nbib", "Nothing was found.", "no record"),
    ],
)
def test_a_damaged_export_is_refused(read, name, text, message):
    with pytest.raises(ValueError, match=f"{name}: .*{message}"):
        read({name: text})


def test_published_exports(shared_data):
    counts = {}
    for file in find_exports(shared_data / "files/exports"):
        counts[file.name] = read_exports(file, [file], "utf-8", Remarks()).n_rows
    assert sorted(counts.values()) == [3, 3, 5, 9, 10, 10, 10, 10]


def test_web_of_science_after_a_spreadsheet(read, tmp_path):
    text = 'PT\tTI\tID\tAB\tUT\nJ\t"Dry\nsoil"\t\tFungi fell\tWOS:1\nJ\tDry roots\t\tFungi\tWOS:2\n'
    assert read({"a.txt": text})["title"] == ["Dry soil", "Dry roots"]
    (tmp_path / "a.txt").write_text("My search\n" + text.replace("\t", ","))
    assert read_bags(tmp_path / "a.txt", encoder="tfidf")[0].ids.tolist() == ["WOS:1", "WOS:2"]


def test_a_folder_may_mix_in_tables_but_a_citation_beside_data_is_none(read, tmp_path):
    records = read(
        {"a.ris": EXPORTS["a.ris"], "b.csv": "Title,Abstract,EID\nAnts,Ants dig.,2-s2\n"}
    )
    assert (records["title"], records["id"][-1]) == ([*TITLES, "Ants"], "2-s2")
    (tmp_path / "slide.npy").touch()
    assert not find_exports(tmp_path)


def test_endnote_s_own_format_is_named_and_is_no_document(read):
    with pytest.raises(ValueError, match=r"EndNote.*Export it as RIS"):
        read({"refs.txt": "%0 Journal Article\n%T On bees\n\n%0 Book\n%T On ants\n"})
