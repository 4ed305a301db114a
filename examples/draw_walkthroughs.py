"""Run the walkthroughs and redraw their pictures in docs/images. Needs playwright and chromium.

python examples/draw_walkthroughs.py [slides donors screening new-class]
"""

import contextlib
import io
import runpy
import shutil
import sys
import tempfile
from pathlib import Path

import polars as pl
from PIL import Image
from playwright.sync_api import sync_playwright

from bagwise.cli.app import main

ROOT = Path(__file__).resolve().parent.parent


def run_command(words):
    try:
        main(words)
    except SystemExit as stopped:
        if stopped.code:
            raise


def keep(name, png):
    """A palette makes the file a third of the size."""
    picture = Image.open(io.BytesIO(png)).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
    picture.save(ROOT / "docs" / "images" / f"{name}.png", optimize=True)


def visit(tab, page):
    tab.goto(Path(page).resolve().as_uri())


def from_top_of(tab, element, height):
    """Photograph the window, scrolled to `element`."""
    tab.set_viewport_size({"width": 1000, "height": height})
    element.evaluate("each => scrollTo(0, scrollY + each.getBoundingClientRect().top - 60)")
    return tab.screenshot()


def slides(tab):
    visit(tab, "study.html")
    keep("slides-study", from_top_of(tab, tab.locator("h1"), 390))
    visit(tab, "slides.html")
    tab.set_viewport_size({"width": 1000, "height": 800})
    cards = tab.locator("section", has=tab.locator("h2", has_text="tumour")).locator(".card")
    keep("slides-heat", from_top_of(tab, cards.nth(8), 430))


def donors(_):
    keep("donors", Path("donors.png").read_bytes())


def screening(tab):
    visit(tab, "ranked.html")
    verdicts = dict(line.split(",") for line in Path("reader.csv").read_text().splitlines())
    for card in tab.locator(".card").all()[:4]:
        is_hit = verdicts[card.locator(".id").text_content()] == "include"
        card.get_by_role("button", name="Hit" if is_hit else "Reject", exact=True).click()
    keep("screening", from_top_of(tab, tab.locator("section h2").first, 700))


def new_class(tab):
    visit(tab, "candidates.html")
    first = pl.read_csv("candidates.csv").filter(candidate="candidate 1")
    tab.locator("h2 input").first.fill(first["label"][0])
    keep("new-class", from_top_of(tab, tab.locator("section h2").first, 680))


PAGES = {"slides": slides, "donors": donors, "screening": screening, "new-class": new_class}

if __name__ == "__main__":
    run_examples = runpy.run_path(str(ROOT / "tests" / "test_docs.py"))["run_examples"]
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        for name in sys.argv[1:] or PAGES:
            with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
                run_examples(ROOT / "docs" / "walkthroughs" / f"{name}.md", run_command)
                PAGES[name](browser.new_page(viewport={"width": 1000, "height": 800}))
