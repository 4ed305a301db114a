import numpy as np
import polars as pl
import pytest

from bagwise.screening.simulation import Search


def test_measures_count_the_reading_up_to_the_hit_that_makes_95_percent():
    is_hit = np.isin(np.arange(200), [*range(18), 49, 149])
    measures = Search(0, is_hit, 40, 0.0).measures
    assert measures["read_to_find_95"] == 0.25
    assert measures["work_saved"] == pytest.approx(0.7)
    assert (measures["read_at_stop"], measures["found_at_stop"]) == (0.2, 0.9)
    assert not measures["stop_reached_95"]


def test_the_command_finds_work_saved_only_where_there_is_signal(run, articles, tmp_path):
    texts, truth = articles(300)
    for name, hits in (("real", truth), ("noise", np.random.default_rng(1).permutation(truth))):
        labels = np.where(hits, "include", "exclude")
        table = pl.DataFrame({"id": np.arange(300), "abstract": texts, "label": labels})
        table.write_csv(tmp_path / f"{name}.csv")
    data = [tmp_path / "real.csv", tmp_path / "noise.csv", "--encoder", "tfidf"]
    files = ["--splits", tmp_path / "each.csv", "--report", tmp_path / "page.html"]
    result = run("evaluate", *data, "--protocol", "screening", "--repeats", 2, *files)
    real, noise = pl.read_csv(result.out.encode()).rows(named=True)
    assert real["work_saved"] > 0.8 > 0.25 > noise["work_saved"]
    assert real["read_at_stop"] < 0.5 < 0.85 < noise["read_at_stop"]
    assert pl.read_csv(tmp_path / "each.csv")["seed"].to_list() == [0, 1, 0, 1]
    assert (tmp_path / "page.html").read_text("utf-8").count("Hits found against") == 2
