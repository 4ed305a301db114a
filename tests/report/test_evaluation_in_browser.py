"""The evaluation page in Chromium, from file:// and offline."""

import numpy as np
import pytest
from sklearn.dummy import DummyRegressor

from bagwise import BagRegressor, Bags, report
from bagwise.evaluation import CrossValidation, evaluate

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:Caution")]


@pytest.fixture
def tab(browser, tmp_path):
    """A study of tiny amounts that the site predicts, on a phone."""
    rng, sites = np.random.default_rng(0), np.arange(60) % 4
    traits = sites + rng.normal(0, 0.5, 60)
    bags = Bags(traits[:, None, None] + rng.normal(0, 0.2, (60, 3, 2)), sites=sites)
    methods = {"mean": DummyRegressor(), "model": BagRegressor()}
    results = evaluate(methods, (bags, 5e-5 * traits), CrossValidation(folds=3))
    report.write_evaluation_report(tmp_path / "page.html", results)
    tab, faults = browser.new_page(offline=True, viewport={"width": 390, "height": 800}), []
    tab.on("pageerror", faults.append)
    tab.goto((tmp_path / "page.html").as_uri())
    yield tab
    assert not faults


def test_the_first_lines_agree_with_the_table_and_small_numbers_sort(tab):
    table = tab.locator(".table").first
    figure = table.locator("tr", has_text="model").locator("td").nth(2).text_content().split()[0]
    assert f"model reaches R² {figure} (95% interval" in tab.locator(".further").text_content()
    assert "the site alone predicts" in tab.locator(".caution").text_content()
    assert tab.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")
    assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth")
    table.locator("th button:text-is('RMSE')").click()
    assert table.locator("th").nth(3).get_attribute("class") == "number"
    errors = [float(t.split()[0]) for t in table.locator("td:nth-child(4)").all_text_contents()]
    assert errors == sorted(errors) and 0 < errors[0] < 1e-4
