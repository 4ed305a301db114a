"""A review through its own server, which each test starts on a free port of this computer."""

import hashlib
import http.client
import io
import json
import queue
import re
import shutil
import sqlite3
import threading
from base64 import b64decode
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import numpy as np
import polars as pl
import pytest
from PIL import Image

import bagwise
from bagwise.encoders import SBNEncoder, TextEncoder
from bagwise.encoders.cache import Extract
from bagwise.review.decisions import Decision, DecisionFile
from bagwise.screening.records import content_keys

uvicorn = pytest.importorskip("uvicorn")
pytest.importorskip("starlette")

EXAMPLES = Path(__file__).parents[2] / "examples"
SEARCH = ["papers.csv", "--positive", "include", "--encoder", "tfidf"]


def write_papers(numbers):
    """Every fourth is about bees. Two of those are known, and one other is rejected."""
    topics = ["bees and pesticides", "banks and rates", "goals and referees", "ovens and butter"]
    known = {0: "include", 4: "include", 1: "exclude"}
    rows = [
        (
            f"p{at}",
            f"=Paper {at}",
            f"On {topics[at % 4]}.\nER  - \n{at}",
            f"10.1/{at}",
            known.get(at),
        )
        for at in numbers
    ]
    pl.DataFrame(rows, ["id", "title", "abstract", "doi", "label"], orient="row").write_csv(
        "papers.csv"
    )


class Client:
    def __init__(self, address):
        self.address = urlsplit(address)

    def ask(self, path, body=None, query=None, more="", **headers):
        with closing(http.client.HTTPConnection(self.address.netloc, timeout=30)) as connection:
            target = f"/{path}?{self.address.query if query is None else query}{more}"
            connection.request("GET" if body is None else "POST", target, body, headers)
            response = connection.getresponse()
            return SimpleNamespace(status=response.status, text=response.read().decode())

    def get(self, path="state", more=""):
        return json.loads(self.ask(path, more=more).text)

    def do(self, action, body=None):
        answer = self.ask(f"do/{action}", json.dumps(body or {}))
        assert answer.status == 200, answer.text
        return json.loads(answer.text)

    def settled(self):
        while (state := self.get())["busy"]:
            threading.Event().wait(0.02)
        return state

    def table(self, name):
        return pl.read_csv(self.ask(f"export/{name}").text.encode())


@pytest.fixture
def review(run, tmp_path, monkeypatch):
    """Run the command, and call `work(client)` while it serves."""
    from bagwise.review import server

    monkeypatch.chdir(tmp_path)
    write_papers(range(40))
    serve, make, servers = server.serve, uvicorn.Server, []
    monkeypatch.setattr(
        uvicorn, "Server", lambda config: servers.append(make(config)) or servers[-1]
    )

    def review(words, work, flags=("--no-browser",)):
        results = []

        def serve_briefly(app, listener):
            assert listener.getsockname()[0] == "127.0.0.1"
            [path] = Path().glob("*.review.sqlite")
            with closing(DecisionFile(path)) as file:
                client = Client(file.setting("address"))
            thread = threading.Thread(target=serve, args=[app, listener])
            thread.start()
            try:
                client.get()
                results.append(work(client))
            finally:
                servers[-1].should_exit = True
                thread.join()

        monkeypatch.setattr(server, "serve", serve_briefly)
        result = run("review", *words, *flags)
        assert result.code == 0, result.err
        return results[0]

    return review


def test_a_search_learns_resumes_and_takes_in_new_records(review, run):
    def first(client):
        state = client.get()
        assert state["questions"] == [{"label": "exclude", "count": 1, "meaning": None}]
        assert client.do("meaning", {"label": "exclude", "meaning": "rejected"})["read"] == 3
        assert "running already" in run("review", *SEARCH).err
        read = []
        for _ in range(8):
            read.append((row := client.settled()["next"])["name"])
            assert row["title"] in client.ask(f"card/{row['key']}").text
            client.do("decide", {row["key"]: "hit"})
        assert set(read) == {f"p{at}" for at in range(8, 40, 4)}
        row = client.settled()["next"]
        assert client.do("skip", {row["key"]: ""})["next"] != row
        client.do("decide", {row["key"]: "hit"})
        client.do("decide", {row["key"]: "rejected"})
        assert client.do("undo")["result"]["label"] == "hit"
        assert client.do("undo")["result"]["label"] == ""
        return client.address, read

    address, read = review(SEARCH, first)
    write_papers([44, *range(39, 8, -1), *range(8)])  # sorted anew, with one more and one fewer

    def second(client):
        assert client.address == address
        state = client.settled()
        assert (state["next"]["name"], state["absent"], len(state["hitsAt"])) == ("p44", 1, 9)
        history = client.get("list", "&view=history&label=hit")["rows"]
        assert [row["name"] for row in history[:7]] == [n for n in read[::-1] if n != "p8"]
        assert client.get("list", "&query=BEES+(")["total"] == 0
        assert client.get("list", "&query=BEES+44")["total"] == 1
        Path("labels.csv").write_text(client.ask("export/labels.csv").text, "utf-8")
        return client.table("ranking.csv"), client.ask("export/hits.ris").text

    ranking, ris = review(SEARCH, second)
    assert (ranking["title"][0], ranking["doi"][0], len(ranking)) == ("'=Paper 44", "10.1/44", 30)
    assert ris.count("\nER  - ") == ris.count("TY  - ") == ris.count("DO  - 10.1/") == 9
    again = run("find", *SEARCH, "--labels", "labels.csv", "--negative", "exclude")
    assert pl.read_csv(again.out.encode())["bag"].to_list() == ranking["bag"].to_list()
    assert "a search for 'include'" in run("review", "papers.csv", "--positive", "exclude").err


def test_a_decision_follows_its_paper_into_other_words_and_among_copies(review):
    def write(*rows):
        others = [(f"o{at}", f"Other {at}", f"Banks and rates {at}", "") for at in range(6)]
        names = ["id", "title", "abstract", "doi"]
        pl.DataFrame([*rows, *others], names, orient="row").write_csv("papers.csv")

    def decide(client):
        keys = {row["name"]: row["key"] for row in client.get("list")["rows"]}
        labels = {"pmid1": "hit", "first": "hit", "second": "rejected", "old": "rejected"}
        client.do("decide", {keys[name]: label for name, label in labels.items()})

    def labels(client):
        return dict(client.table("labels.csv")["bag", "label"].rows()), client.get()["absent"]

    first, second, third = [(n, "Reply", "", f"10.1000/{n}") for n in ("first", "second", "third")]
    old, new = [(n, "Editorial", f"On {n} bees", f"10.1000/{n}") for n in ("old", "new")]
    write(("pmid1", "Bees at risk.", "Bees die.", "10.1000/a"), first, second, old)
    review(SEARCH, decide)
    fuller = ("wos9", "Bees at Risk", "Bees die. © The authors", "10.1000/a")
    write(fuller, third, second, first, new)
    expected = {"wos9": "include", "first": "include", "second": "not include"}
    assert review(SEARCH, labels) == (expected, 1)
    write(fuller, second)
    assert review(SEARCH, labels) == ({"wos9": "include", "second": "not include"}, 2)


def test_every_reason_for_a_rejection_is_asked_about_and_none_is_given_to_the_others(review):
    labels = ["include", *(f"reason {at}" for at in range(11)), *[None] * 28]
    pl.read_csv("papers.csv").with_columns(label=pl.Series(labels)).write_csv("papers.csv")

    def work(client):
        while waiting := [each for each in client.get()["questions"] if not each["meaning"]]:
            assert len(waiting) <= 3
            client.do("meaning", {"label": waiting[0]["label"], "meaning": "rejected"})
        return client.table("labels.csv")["label"].to_list()

    assert review(SEARCH, work) == ["include", *["not include"] * 11]


def write_photograph(path, colour, rng):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pixels = np.clip(rng.normal(colour, 20, (24, 24, 3)), 0, 255).astype(np.uint8)
    Image.fromarray(pixels).save(path)


def test_each_card_shows_its_own_photograph_or_says_why_not(review, run):
    rng, colours = np.random.default_rng(0), {"red": (200, 30, 30), "blue": (30, 30, 200)}
    for name, colour in colours.items():
        for at in range(6):
            write_photograph(f"train/{name}/{at}.png", colour, rng)
        for at in range(2):
            write_photograph(f"{name}_week/{at}.png", colour, rng)
    assert not run("fit", "train", "--closed", "--encoder", "sbn", "-o", "model").code

    def work(client):
        rows = {row["name"]: row for row in client.get("list")["rows"]}

        def card(name):
            return client.ask(f"card/{rows[name]['key']}").text

        pictures = {name: re.search('<img src="(.*?)"', card(name))[1] for name in rows}
        for name, source in pictures.items():
            red, _, blue = Image.open(io.BytesIO(b64decode(source.partition(",")[2]))).getpixel(
                (9, 9)
            )
            assert name.startswith("red_week/" if red > blue else "blue_week/")
        client.do("decide", {row["key"]: row["answer"] for row in rows.values()})
        client.do("teach")
        assert '<template data-name="red_week/0.png">' in card("red_week/0.png")
        Path("red_week/0.png").replace("blue_week/0.png")
        assert "cannot be shown" in card("red_week/0.png")
        assert "has changed since this review" in card("blue_week/0.png")

    review(["red_week", "blue_week", "--model", "model"], work)


def test_the_browser_is_started_with_an_address_that_works_once(review, monkeypatch):
    opened = queue.Queue()
    monkeypatch.setattr("webbrowser.open", opened.put)

    def work(client):
        browser = Client(address := opened.get(timeout=30))
        assert client.address.query.removeprefix("token=") not in address
        return browser.ask("").status, browser.ask("").status

    assert review(SEARCH, work, flags=()) == (307, 403)


def test_a_search_of_photographs_starts_from_no_label(review):
    rng = np.random.default_rng(0)
    for at in range(24):
        colour = (200, 30, 30) if at % 4 == 3 else (30, 30, 200)
        write_photograph(f"photos/{at:02}.png", colour, rng)

    def work(client):
        state = client.settled()
        assert (state["noun"], state["canStop"]) == ("photograph", False)
        assert "The photograph" in client.ask(f"card/{state['next']['key']}").text
        for name in ("03", "07", "11"):
            [row] = client.get("list", f"&query={name}")["rows"]
            client.do("decide", {row["key"]: "hit"})
            assert not [note for note in client.settled()["notes"] if "could not" in note]
        assert "Most like these hits" in client.ask(f"card/{client.get()['next']['key']}").text
        return set(client.table("ranking.csv")["bag"][:3])

    found = review(["photos", "--positive", "red", "--encoder", "sbn"], work)
    assert found == {"15.png", "19.png", "23.png"}


def test_only_the_page_itself_is_answered(review):
    def work(client):
        key = client.get()["next"]["key"]
        decision = json.dumps({key: "hit"})
        assert client.ask("").status == 200
        for path in ("", "state", f"card/{key}", "export/labels.csv"):
            assert client.ask(path, query="").status == 403
        assert client.ask("do/decide", decision, query="token=%C3%A9").status == 403
        assert client.ask("do/decide", decision, Origin="http://other.example").status == 403
        assert client.ask("do/decide", decision, Host="other.example").status == 403
        assert client.ask("do/decide", "", **{"Content-Length": "200000"}).status == 413
        assert client.ask("do/decide", "[" * 60_000).status == 400
        assert client.ask("", query="ticket=").status == 403
        for body in ("{", "[]", json.dumps({key: 1}), json.dumps({key: "maybe"}), '{"k": "hit"}'):
            assert client.ask("do/decide", body).status == 400
        for path in ("papers.csv", "export/papers.csv", "card/papers.csv"):
            assert client.ask(path).status in (400, 404)
        assert client.get()["read"] == 2

    review(SEARCH, work)


def test_records_are_served_while_the_language_model_is_at_work(review, monkeypatch):
    may_finish = threading.Event()

    def extract(self, items):
        assert may_finish.wait(30)
        cut = [self._passages(item, lambda _: True) for item in items]
        # Only this stand-in for a model knows that paper 39 belongs with the bees.
        kinds = ["bees" in item or "39" in item for item in items]
        pairs = zip(kinds, cut, strict=True)
        return [Extract(np.eye(2)[[int(k)] * len(c.places)], c.places) for k, c in pairs]

    def pinned(self):
        self.revision_, self.folder_ = "0", None
        return self

    monkeypatch.setattr(TextEncoder, "_extract", extract)
    monkeypatch.setattr(TextEncoder, "_pinned", pinned)

    def work(client):
        try:
            state = client.get()
            assert "ranked on their words" in state["notes"][0]
            assert client.do("decide", {state["next"]["key"]: "hit"})["busy"]
            assert "p39" not in client.table("ranking.csv")["bag"][:8]
        finally:
            may_finish.set()
        assert not client.settled()["notes"]
        assert "p39" in client.table("ranking.csv")["bag"][:8]
        assert "<mark" in client.ask(f"card/{client.get()['next']['key']}").text

    review([*SEARCH[:3], "--no-cache"], work)


def test_a_class_is_named_across_batches_taught_and_taken_back(review, run):
    assert not run("fit", EXAMPLES / "train.csv", "-o", "model").code
    before, new = Path("model").read_bytes(), pl.read_csv(EXAMPLES / "new.csv")
    is_early = new["bag"].rle_id() < new["bag"].n_unique() // 2
    new.filter(is_early).write_csv("monday.csv")
    new.filter(~is_early).write_csv("tuesday.csv")
    review(["monday.csv", "--model", "model"], Client.get)

    def work(client):
        group = client.get()["group"]
        batch_of = dict(client.table("ranking.csv")["bag", "batch"].rows())
        assert {batch_of[row["name"]] for row in group} == {"monday.csv", "tuesday.csv"}
        assert client.ask("do/decide", json.dumps({group[0]["key"]: "Novel"})).status == 400
        client.do("ungroup", {group[0]["key"]: ""})
        state = client.do("decide", {row["key"]: "rotifer" for row in group[1:]})
        assert state["untaught"] == len(group) - 1
        state = client.do("teach")
        assert "New classes: rotifer" in state["result"]
        assert (state["untaught"], Path("model.previous").read_bytes()) == (0, before)
        assert "Most like these training" in client.ask(f"card/{state['next']['key']}").text
        client.do("decide", {group[1]["key"]: "", group[2]["key"]: " ROTIFER"})
        assert "forgotten 1" in client.do("teach")["result"]
        return len(group) - 2

    count = review(["tuesday.csv", "--model", "model"], work)
    assert bagwise.load_model("model").taught()["label"].tolist().count("rotifer") == count
    assert review(["tuesday.csv", "--model", "model"], Client.get)["untaught"] == 0
    Path("model").write_bytes(before)
    assert review(["tuesday.csv", "--model", "model"], Client.get)["untaught"] == count


def test_a_closed_set_model_asks_first_about_what_it_doubts(review, run):
    assert not run("fit", EXAMPLES / "train.csv", "--closed", "-o", "model").code
    model = bagwise.load_model("model")
    bags, _ = bagwise.read_bags(EXAMPLES / "new.csv", model=model)
    second, best = np.sort(model.predict_proba(bags))[:, -2:].T

    def work(client):
        row = client.get()["next"]
        assert row["name"] == bags.ids[np.argmin(best - second)]
        client.do("decide", {row["key"]: row["answer"]})
        return row["name"], client.ask("do/teach", "{}")

    name, answer = review([EXAMPLES / "new.csv", "--model", "model"], work)
    assert answer.status == 200
    assert name in bagwise.load_model("model").taught()["bag"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["papers.csv"], "Give either --positive"),
        (["absent.csv", "--positive", "a"], "absent.csv"),
        (["papers.csv", "papers.csv", "--positive", "a"], "one DATA"),
        ([*SEARCH, "--decisions", "papers.csv"], "Cannot use papers.csv"),
        ([*SEARCH, "--decisions", "no/such.sqlite"], "--decisions"),
    ],
)
def test_mistakes_get_one_message_and_harm_nothing(review, run, words, message):
    before = Path("papers.csv").read_bytes()
    assert message in run("review", *words).err
    assert [path.read_bytes() for path in Path().iterdir()] == [before]


def test_a_saved_review_finds_its_records_again(review):
    shutil.copy(Path(__file__).parent / "saved/format-2.sqlite", "papers.csv.review.sqlite")
    pl.read_csv("papers.csv").drop("id", "doi").write_csv(
        "papers.csv"
    )  # so only the text can match
    table = review(SEARCH, lambda client: client.table("labels.csv"))
    assert table["title", "label"].rows()[-3:] == [
        ("'=Paper 4", "include"),
        ("'=Paper 8", "include"),
        ("'=Paper 9", "exclude"),
    ]


def test_the_keys_under_which_decisions_are_stored_never_change(tmp_path):
    assert content_keys(bagwise.Bags([[[1.0, 2.0], [3.0, 4.5]]] * 2)) == [
        "32f23435f8d7c93d",
        "32f23435f8d7c93d-1",
    ]
    write_photograph(path := tmp_path / "a.png", (9, 9, 9), np.random.default_rng(0))
    digest = hashlib.sha256(path.read_bytes()).hexdigest()
    assert content_keys(SBNEncoder().fit_transform([path])) == [digest[:16]]


def test_a_file_of_the_first_format_opens_and_a_later_one_is_refused(tmp_path):
    path = Path(shutil.copy(Path(__file__).parent / "saved/format-1.sqlite", tmp_path))
    with closing(DecisionFile(path)) as file:
        assert list(file.current.values()) == [
            Decision("k1", "p1", "Bees", "rejected"),
            Decision("k2", "p2", "蜜蜂", "hit"),
        ]
        assert file.setting("positive") == "include"
        file.undo()
        assert file.current["k1"].label == "hit"
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(ValueError, match="later release"):
        DecisionFile(path)
