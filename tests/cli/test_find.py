import csv
import io

import numpy as np
import pytest

from bagwise import Bags, write_bags


def write(path, shift):
    """Of 60 bags, every third has a key; ten of those are labelled. Each id tells the truth."""
    instances = np.random.default_rng(0).normal(size=(60, 4, 5))
    instances[::3, 2, 0] += shift
    ids = [f"{'plain' if i % 3 else 'keyed'}-{i}" for i in range(60)]
    write_bags(Bags(instances, ids=ids), ["" if i % 6 else "rare" for i in range(60)], path)
    return path


@pytest.fixture
def data(tmp_path):
    return write(tmp_path / "bags.csv", shift=9)


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


@pytest.mark.parametrize("method", ["auto", "milble", "pu-skc", "pooling"])
def test_ranks_the_hidden_positives_first(run, data, method):
    result = run("find", data, "--positive", "rare", "--method", method)
    table = rows(result.out)
    assert result.out.startswith("bag,prediction,score")
    assert len(table) == 50
    scores = [float(row["score"]) for row in table]
    assert scores == sorted(scores, reverse=True)
    assert sum(row["bag"].startswith("keyed") for row in table[:10]) >= 8  # chance is 2
    assert "of the 50 unlabelled bags are positive" in result.err


def test_writes_instances_and_a_report_that_agree_with_the_table(run, data, tmp_path):
    out, instances, page = (tmp_path / name for name in ("out.csv", "instances.csv", "page.html"))
    files = ["-o", out, "--instances", instances, "--report", page]
    assert not run("find", data, "--positive", "rare", "--prior", 0.2, *files).code
    table = rows(out.read_text())
    assert [row["prediction"] for row in table] == ["rare"] * 10 + ["unlikely"] * 40
    assert all(row["bag"] != row["similar_1"] for row in table)
    assert {row["similar_1"] for row in table} <= {f"keyed-{at}" for at in range(0, 60, 6)}
    called = [row for row in rows(instances.read_text()) if row["prediction"] == "rare"]
    assert {row["bag"] for row in called} == {row["bag"] for row in table[:10]}
    strongest = sorted(called, key=lambda row: float(row["score"]))[-10:]
    assert {row["instance"] for row in strongest} == {"2"}
    assert table[0]["bag"] in page.read_text()


def test_calls_nothing_when_the_positives_do_not_stand_out(run, tmp_path):
    result = run("find", write(tmp_path / "noise.csv", shift=0), "--positive", "rare")
    assert not result.code
    assert "cannot be told from the rest" in result.err
    assert {row["prediction"] for row in rows(result.out)} == {"undecided"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--positive", "absent"], "No bag is labelled 'absent'"),
        (["--positive", "rare", "--negative", "RARE"], "both positive and negative"),
        (["--positive", "rare", "--prior", "20"], "prior must be"),
        (["--positive", "rare", "--method", "mien"], "choose from"),
        (["--positive", "rare", "--method", "pu-skc", "--instances", "i.csv"], "only whole bags"),
    ],
)
def test_mistakes_get_one_message(run, data, options, message):
    result = run("find", data, *options)
    assert result.code
    assert message in result.err
    assert not result.out


def test_rejected_bags_never_return_however_their_label_is_typed(run, data, tmp_path):
    typed = {0: "rare", 6: "Rare", 12: "rare", 18: "rare", 24: "rare", 1: "no", 2: "No ", 4: "NO"}
    ids = [f"{'plain' if i % 3 else 'keyed'}-{i}" for i in range(60)]
    labels = tmp_path / "labels.csv"
    labels.write_text("bag,label\n" + "".join(f"{ids[i]},{typed.get(i, '')}\n" for i in range(60)))
    options = ["--labels", labels, "--ignore-column", "label", "--positive", "rare"]
    result = run("find", data, *options, "--negative", "no", "--instances", tmp_path / "i.csv")
    assert {row["bag"] for row in rows(result.out)} == set(ids) - {ids[i] for i in typed}
    assert len(rows((tmp_path / "i.csv").read_text())) == 4 * 52
    assert "empty label" not in result.err
    assert "52 unread bags" in result.err
    assert "such as 'no' means" in run("find", data, *options).err


def test_articles_are_ranked_on_their_words_and_carry_their_titles(run, tmp_path):
    lines = ["id,title,abstract,doi,label"]
    for at in range(60):
        topic = "蜜蜂与农药的研究" if at % 6 == 0 else ["银行利率的研究", "足球比赛的研究"][at % 2]
        label = "include" if at in (0, 6) else "exclude" if at == 1 else ""
        lines.append(f"p{at},第{at}篇,本文是关于{topic}之{at}号报告,10.1/{at},{label}")
    (tmp_path / "papers.csv").write_text("\n".join(lines), "utf-8")
    options = ["--positive", "include", "--negative", "exclude", "--encoder", "tfidf"]
    result = run("find", tmp_path / "papers.csv", *options, "--instances", tmp_path / "i.csv")
    table = rows(result.out)
    assert {row["title"] for row in table[:8]} == {f"第{at}篇" for at in range(12, 60, 6)}
    assert all(row["doi"] == f"10.1/{row['bag'][1:]}" for row in table)
    assert {row["prediction"] for row in table} == {"undecided"}
    assert {row["similar_1"] for row in table} <= {"p0", "p6"}
    best = max(rows((tmp_path / "i.csv").read_text()), key=lambda row: float(row["score"]))
    assert (best["instance"], int(best["bag"][1:]) % 6) == ("1", 0)
    assert "Read at least the top" in result.err
