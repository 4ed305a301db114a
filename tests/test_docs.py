"""The examples in the README and docs run, and the links between the pages hold."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"(<!-- not run -->\s*)?^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
NEEDS = {"donors.md": "anndata"}
FETCH_PICTURES = {"explain.md"}
DEBIAN_FASHION = Path("/usr/share/datasets/fashion-mnist")

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def examples(page):
    """Python blocks, and shell blocks that use examples/ or are in a walkthrough."""
    runs_whole = page.parent.name == "walkthroughs"
    return [
        (language, code)
        for skipped, language, code in BLOCK.findall(page.read_text("utf-8"))
        if not skipped
        and (language == "python" or (language == "sh" and (runs_whole or "examples/" in code)))
    ]


def run_examples(page, run_command):
    """Run a page from top to bottom, in the current folder."""
    shutil.copytree(ROOT / "examples", "examples")
    namespace = {"__name__": "docs"}
    for language, code in examples(page):
        if language == "python":
            exec(compile(code, str(page), "exec"), namespace)
            continue
        for line in code.replace("\\\n", " ").splitlines():
            if line.startswith("bagwise "):
                run_command(shlex.split(line, comments=True)[1:])
            elif line.startswith("python examples/"):
                runpy.run_path(line.split()[1], run_name="__main__")


@pytest.fixture
def offline(tmp_path, monkeypatch):
    """Nothing is downloaded. Debian's copy of Fashion-MNIST stands in for the published one."""
    monkeypatch.setenv("BAGWISE_CACHE", str(tmp_path / "cache"))
    (tmp_path / "cache" / "datasets").mkdir(parents=True)
    monkeypatch.setattr(
        "bagwise.datasets.haystacks.download", lambda _, name: DEBIAN_FASHION / name
    )
    monkeypatch.setattr(
        "bagwise.datasets.public.download", lambda _, name: pytest.skip(f"needs {name}")
    )


@pytest.mark.usefixtures("offline")
@pytest.mark.parametrize("page", [*filter(examples, PAGES)], ids=lambda page: page.name)
def test_examples_run(page, run, tmp_path, monkeypatch):
    if page.name in FETCH_PICTURES and not DEBIAN_FASHION.is_dir():
        pytest.skip("needs Debian's dataset-fashion-mnist")
    if page.name in NEEDS:
        pytest.importorskip(NEEDS[page.name])
    monkeypatch.chdir(tmp_path)

    def run_command(words):
        result = run(*words)
        assert result.code == 0, f"{words}\n{result.err}"

    run_examples(page, run_command)


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(
        r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")
    ):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
            assert anchor in slugs, f"{target}#{anchor}"
