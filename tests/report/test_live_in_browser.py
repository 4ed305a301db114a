"""Whole jobs with ``bagwise review`` in Chromium, with a server that is killed midway."""

import runpy
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import bagwise

pytest.importorskip("starlette")
expect = pytest.importorskip("playwright.sync_api").expect
pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Start the command, and return its process and the address that it prints."""
    monkeypatch.chdir(tmp_path)
    processes = []

    def start(*words):
        command = [sys.executable, "-m", "bagwise", "review", *words, "--no-browser"]
        processes.append(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        return processes[-1], processes[-1].stdout.readline().strip()

    yield start
    for process in processes:
        process.kill()
        process.communicate()


@pytest.fixture
def visit(browser):
    context, faults = browser.new_context(), []
    context.set_default_timeout(30_000)
    context.on("weberror", lambda fault: faults.append(fault.error))

    def visit(address):
        tab = context.new_page()
        tab.goto(address)
        return press(tab)

    yield visit
    context.close()
    assert not faults


def press(tab, *keys):
    """Press each key when the page is ready for it."""
    for key in [*keys, None]:
        tab.wait_for_selector("body[aria-busy=false]")
        if key:
            tab.keyboard.press(key)
    return tab


def shown(tab):
    return tab.text_content("#record .id")


def test_a_whole_search_survives_a_kill_and_a_second_tab(start, visit):
    runpy.run_path(EXAMPLES / "make_articles.py", run_name="__main__")
    truth = dict(pl.read_csv("reader.csv")["bag", "label"].rows())
    words = ["articles.csv", "--positive", "include", "--encoder", "tfidf"]
    server, address = start(*words)
    tab, read = visit(address), []

    def judge():
        read.append(shown(tab))
        press(tab, "y" if truth[read[-1]] == "include" else "x")

    for _ in range(10):
        judge()
    server.kill()
    server.wait()
    waiting = shown(tab)
    press(tab, "x")
    assert "not saved" in tab.text_content("#problem")
    assert shown(tab) == waiting
    assert start(*words)[1] == address

    other = visit(address)
    assert " 15 of 360 read" in other.text_content("#counts")
    wrong = shown(other)
    other.get_by_text("Reject x").dblclick()
    assert " 16 of 360 read" in press(other).text_content("#counts")
    assert shown(press(other, "u")) == wrong
    press(other, "h", "x")  # turn the latest decision into a rejection, and back
    expect(other.locator("#list select").nth(1)).to_have_value("rejected")
    press(other, "y" if truth[read[-1]] == "include" else "x", "/")
    other.keyboard.type(f"{waiting}\n")
    expect(other.locator("#list li .link").first).to_be_focused()
    press(other, "y")
    tab.evaluate("dispatchEvent(new Event('focus'))")
    expect(tab.locator("#saved")).to_contain_text("Another tab saved this as hit")
    assert shown(tab) == waiting
    other.close()

    while "You can stop" not in tab.text_content("#advice"):
        judge()
    assert len(read) == len(set(read)) < 180
    press(tab, "s")
    with tab.expect_download() as started:
        tab.keyboard.press("Enter")
    labels = dict(pl.read_csv(started.value.path())["bag", "label"].rows())
    hits = {name for name, label in labels.items() if label == "include"}
    assert hits == {name for name in labels if truth[name] == "include"}
    assert (len(labels), len(hits) >= 29) == (len(read) + 5, True)

    tab.set_viewport_size({"width": 390, "height": 700})
    press(tab, "/")
    tab.keyboard.type(f"{read[0]}\n")
    expect(tab.locator("#list li .link").first).to_be_focused()
    assert shown(press(tab, "Enter")) == read[0]
    assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth")
    expect(tab.get_by_role("button", name="Reject")).to_be_in_viewport(ratio=1)
    assert "bag" not in tab.inner_text("body")


def test_a_class_is_named_and_taught_by_keyboard(start, visit, run):
    assert not run("fit", EXAMPLES / "train.csv", "-o", "model").code
    tab = visit(start(EXAMPLES / "new.csv", "--model", "model")[1])
    members = [text.strip() for text in tab.locator(".member label").all_text_contents()]
    press(tab, "ArrowRight", "x", "e")
    tab.keyboard.type("rotifer\n")
    expect(tab.locator("#saved")).to_contain_text("Saved as rotifer")
    while press(tab).locator(".member").count():
        press(tab, "k")
    single, known = shown(tab), bagwise.load_model("model").classes_.tolist()[0]
    press(tab, "e")
    tab.keyboard.type(known[:-1])
    assert f"Did you mean “{known}”" in tab.text_content("#remark")
    tab.keyboard.type(known[-1])
    press(tab, "Escape", "y", "t")
    assert "model.previous" in tab.text_content("#taught")
    taught = dict(zip(*bagwise.load_model("model").taught().values(), strict=True))
    assert {name for name, label in taught.items() if label == "rotifer"} == set(members[1:])
    assert taught[single] == known
