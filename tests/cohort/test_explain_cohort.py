import json

import numpy as np
import polars as pl
import pytest

from bagwise import Bags, BagwiseWarning, explain_cohort
from bagwise.cohort.held_out_model import HeldOutModel
from bagwise.evaluation.confounders import ConfounderWarning
from bagwise.report.explanation_page import write_explanation, write_figures

NAMES = ["CD3", "CD19", "CD56", "CD38", "Ki67", "other"]
ILL = np.arange(32) % 2 == 1
LABELS = np.where(ILL, "ill", "well")


def cohort(rates=0.0, seed=0, n_bags=32, n_cells=80, **about):
    """Three types with a marker each. At a bag's rate, its cells of the first type gain CD38."""
    rng = np.random.default_rng(seed)
    types = rng.integers(3, size=(n_bags, n_cells))
    cells = rng.normal(size=(n_bags, n_cells, 6)) + 5 * np.eye(6)[types]
    is_active = (types == 0) & (rng.random(types.shape) < np.reshape(rates, (-1, 1)))
    cells[is_active, 3] += 4
    return Bags(cells, feature_names=NAMES, **about), types.ravel(), is_active.ravel()


def changed(bags, rows, column, rise):
    return bags.with_instances(bags.instances + rise * np.outer(rows, np.eye(6)[column]))


def test_a_changed_state_is_named_by_its_marker_and_matched_to_its_type():
    bags, types, is_active = cohort(0.4 * ILL)
    found = explain_cohort(bags, LABELS, annotations={"type": np.array(["T", "B", "NK"])[types]})
    (best,), members = found.populations, np.concatenate(found.membership) == 1
    assert found.pvalue <= best.pvalue < 0.01
    assert (best.outcome, best.features[0]) == ("ill", "CD38")
    assert is_active[members].mean() > 0.9
    assert members[is_active].mean() > 0.5
    assert best.matches[0][:3] == ("type", "T", pytest.approx(np.mean(types[members] == 0)))
    assert best.share_by_class["ill"] == pytest.approx(members.reshape(32, -1)[ILL].mean())
    assert all(found.membership[int(bag)][place] == 1 for bag, place in best.examples)


def test_a_changed_share_is_named_by_the_type_and_the_other_types_are_no_findings():
    bags, types, _ = cohort(n_cells=200)
    is_kept = (types != 1) | ILL.repeat(200) | (np.arange(len(types)) % 4 == 0)
    thinned = [bag[kept][:120] for bag, kept in zip(bags, bags.split(is_kept), strict=True)]
    found = explain_cohort(Bags(thinned, feature_names=NAMES), LABELS)
    assert [(each.outcome, each.features[0]) for each in found.populations] == [("ill", "CD19")]


def test_two_populations_are_told_apart():
    bags, types, _ = cohort(0.3 * ILL)
    is_dividing = (types == 2) & ILL.repeat(80) & (np.arange(len(types)) % 3 == 0)
    found = explain_cohort(changed(bags, is_dividing, 4, 4), LABELS)
    assert {each.features[0] for each in found.populations[:2]} == {"CD38", "Ki67"}


def test_noise_has_no_population_and_marks_no_instance():
    found = explain_cohort(cohort()[0], LABELS)
    assert min(found.pvalue, found.populations[0].pvalue) > 0.05
    assert not np.concatenate(found.membership).any()
    assert str(found).startswith("No signal was found")


def test_evidence_owes_nothing_to_a_bags_own_label():
    rng = np.random.default_rng(0)
    bags = Bags(rng.normal(size=(60, 1, 30)) + rng.normal(size=(60, 5, 30)) / 4)
    is_ill = np.arange(60) % 2 == 1
    evidence = HeldOutModel.fit(bags, is_ill, "closed", 0).evidence[:, 1].reshape(60, 5)
    assert np.corrcoef(evidence.mean(axis=1), is_ill)[0, 1] < 0.3


def test_samples_of_one_donor_count_once():
    donors = np.arange(32) // 8
    bags = changed(cohort()[0], (donors % 2).repeat(80), 5, 2)
    assert explain_cohort(bags, donors % 2).pvalue < 0.01
    with pytest.warns(BagwiseWarning, match="at least 4 groups in each of two classes"):
        assert explain_cohort(bags, donors % 2, groups=donors).pvalue > 0.25


def test_paired_samples_show_a_change_that_donors_would_hide():
    donors = np.arange(32) // 2
    shifts = 3 * np.random.default_rng(0).normal(size=16)[donors] + ILL
    found = explain_cohort(changed(cohort()[0], shifts.repeat(80), 4, 1), LABELS, groups=donors)
    assert found.populations[0].is_significant
    assert found.populations[0].features[0] == "Ki67"


@pytest.mark.parametrize("role", ["sites", "covariates", "columns"])
def test_a_batch_effect_is_no_finding(role):
    batch = np.where(ILL ^ (np.arange(32) < 4), "A", "B")
    bags = changed(cohort()[0], (batch == "A").repeat(80), 5, 2)
    about = {"sites": {"sites": batch}, "covariates": {"covariates": {"batch": batch}}}.get(
        role, {}
    )
    with pytest.warns(ConfounderWarning, match="alone predicts the label"):
        found = explain_cohort(bags.replace(**about), LABELS, columns={"batch": batch})
    check = found.confounders[0]
    assert not check.within_levels.beats_chance("auc")
    if role == "columns":
        assert found.pvalue < 0.05 < min(check.pvalue, *check.population_pvalues)
        assert "but the column 'batch' may explain it" in str(found).splitlines()[0]
    else:
        assert found.pvalue > 0.05
        assert not found.significant


def test_a_true_population_holds_beside_a_batch():
    batch = ILL ^ (np.arange(32) < 6)
    with pytest.warns(ConfounderWarning):
        found = explain_cohort(cohort(0.4 * ILL)[0], LABELS, columns={"batch": batch})
    assert found.confounders[0].levels_held_out.values["auc", ""] > 0.9
    assert found.population_table()["pvalue_within_batch"][0] < 0.05


def test_a_column_that_fixes_the_label_is_named_and_hides_no_population():
    with pytest.warns(ConfounderWarning, match="cannot tell its effect from"):
        found = explain_cohort(cohort(0.4 * ILL)[0], LABELS, columns={"ward": ILL})
    assert "the column 'ward' may explain it" in str(found)
    assert "Population 1: CD38 high" in str(found)


@pytest.mark.parametrize("task", ["regression", "survival"])
def test_amounts_and_survival(task):
    rates = np.linspace(0, 0.6, 80)
    bags, y, outcome = cohort(rates, n_bags=80)[0], 10 * rates + 0.5, "high values"
    if task == "survival":
        y = np.rec.fromarrays([np.arange(80) % 5 > 0, 7 - y], names="event,time")
        outcome = "high risk"
    y[[1, 78]] = y[[78, 1]]
    found = explain_cohort(bags, y)
    assert (found.populations[0].outcome, found.populations[0].features[0]) == (outcome, "CD38")
    assert set(found.doubtful_labels[:2]) == {1, 78}


@pytest.mark.filterwarnings("ignore:These classes have a single")
@pytest.mark.parametrize("n_rare", [1, 2])
def test_a_rare_class_hides_no_population_of_the_others(n_rare):
    labels = np.where(np.arange(24) < n_rare, "unsure", LABELS[:24])
    found = explain_cohort(cohort(0.5 * ILL[:24], n_bags=24)[0], labels)
    best = found.populations[0]
    assert (best.outcome, best.features[0]) == ("ill", "CD38")
    assert best.pvalue < 0.01
    assert "No population was sought for 'unsure'" in str(found)


@pytest.mark.parametrize("n_low", [6, 16, 26])
def test_tied_amounts_are_summed_up_as_lower_and_higher(n_low):
    is_high = np.arange(32) >= n_low
    found = explain_cohort(cohort(0.5 * is_high, n_cells=30)[0], 2.5 * is_high, task="regression")
    assert (found.classes["the higher values"] == is_high).all()
    assert list(found.population_table())[-2:] == ["share_lower_values", "share_higher_values"]


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_columns_and_annotations_may_be_data_frames(library):
    frame, (bags, types, _) = pytest.importorskip(library).DataFrame, cohort(0.4 * ILL)
    columns, notes = frame({"batch": np.arange(32) // 16}), frame({"type": types})
    found = explain_cohort(bags, LABELS, columns=columns, annotations=notes)
    assert found.populations[0].matches[0][:2] == ("type", "0")
    assert found.confounders[0].confounder.name == "the column 'batch'"
    assert "not ruled out" not in str(found)


def test_annotations_may_have_a_row_for_each_bag():
    bags, types, _ = cohort(0.4 * ILL)
    found = explain_cohort(bags, LABELS, annotations={"type": types.reshape(32, -1)})
    assert found.populations[0].matches[0][:2] == ("type", "0")
    assert "a batch effect is not ruled out" in str(found)


def test_sites_that_fix_the_label_give_no_figure_that_looks_like_a_finding(tmp_path):
    with pytest.warns(BagwiseWarning):
        found = explain_cohort(cohort(0.4 * ILL, sites=ILL)[0], LABELS)
    assert str(found).splitlines()[0].endswith("with another label has the same site.")
    assert "below 0.001" not in str(found)
    write_explanation(tmp_path / "page.html", found)
    assert "with the most doubt" not in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_figures_fit_long_names_and_name_those_of_an_earlier_run(tmp_path):
    names = [f"日本 {'median intensity ' * 3}{name}" for name in "ab"]
    cells = cohort(0.6 * ILL, n_cells=30)[0].instances[:, [0, 3]].reshape(32, 30, 2)
    found = explain_cohort(Bags(cells, feature_names=names), np.char.add(LABELS, " donor" * 8))
    for name in ("shares_1", "shares_7", "mine"):
        (tmp_path / f"{name}.pdf").touch()
    with pytest.warns(BagwiseWarning) as caught:
        write_figures(tmp_path, found)
    stale, font = (str(each.message) for each in caught if each.category is BagwiseWarning)
    assert "still holds shares_7.pdf from" in stale
    assert "lacks some letters" in font


def test_doubtful_labels_are_positions_among_all_bags():
    labels = np.where(ILL, 10, 9).astype(object)
    labels[[0, 3]], labels[7] = None, 9
    with pytest.warns(BagwiseWarning, match="2 bags with no label"):
        found = explain_cohort(cohort(0.6 * ILL)[0], labels)
    assert found.doubtful_labels[0] == 7
    assert sorted(found.doubtful_labels) == sorted(set(range(32)) - {0, 3})
    assert [found.bag_table()[name][0] for name in ("bag", "held_out")] == ["7", "10"]


def test_wide_lazy_bags_and_a_sample_of_many_bags(monkeypatch):
    monkeypatch.setattr("bagwise.cohort.search.MOST_BAGS_TESTED", 24)
    rng = np.random.default_rng(0)
    wide = [np.c_[bag, rng.normal(size=(40, 200)) / 3] for bag in cohort(0.6 * ILL, n_cells=40)[0]]
    found = explain_cohort(Bags.from_loaders([bag.copy for bag in wide], [40] * 32, 206), LABELS)
    assert found.populations[0].features[0] == "3"
    assert "a sample of 24 of the 32 bags" in str(found)


@pytest.mark.parametrize("kind", ["one instance", "one feature", "yes or no", "constant"])
def test_plain_bags(kind):
    rng, rise = np.random.default_rng(0), ILL[:, None, None]
    bags = {
        "one instance": rng.normal(size=(32, 1, 2)) + 3 * rise,
        "one feature": rng.normal(size=(32, 9, 1)) + 3 * rise,
        "yes or no": 1.0 * (rng.random((32, 30, 2)) < 0.2 + 0.5 * rise),
        "constant": [np.ones((size, 2)) for size in rng.permutation(32) + 1],
    }[kind]
    found = explain_cohort(bags, LABELS)
    assert bool(found.significant) == (found.pvalue < 0.05) == (kind != "constant")
    assert found.plane.coordinates.shape[1] == 2


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (["ill"] * 32, {}, "All bags have the label 'ill'"),
        (np.eye(32, 3), {}, "several labels"),
        (LABELS, {"groups": [0] * 32}, "all of one group"),
        (LABELS, {"task": "ranking"}, "must be one of"),
        (LABELS, {"n_permutations": 10}, "from 99"),
        (LABELS, {"max_populations": 0}, "max_populations"),
        (LABELS, {"annotations": {"type": LABELS}}, "each of 2,560 instances"),
        (LABELS, {"annotations": {"type": np.ones((80, 32))}}, "each of the 32 bags"),
    ],
)
def test_refusals(y, options, message):
    with pytest.raises(ValueError, match=message):
        explain_cohort(cohort()[0], y, **options)


@pytest.fixture
def table():
    bags, types, is_active = cohort(0.4 * ILL, n_cells=40)
    owners = bags.bag_index
    cells = pl.DataFrame(bags.instances, schema=NAMES).with_columns(
        donor=np.char.add("d", owners.astype(str)),
        label=np.where(ILL, "<b>$ill$", "well")[owners],
        cell_type=np.where(is_active, "active", np.array(["T", "B", "NK"])[types]),
        cluster=np.where(is_active, 7, types),
    )
    return cells.sample(fraction=1, shuffle=True, seed=0)


def test_the_command_writes_tables_figures_and_a_page(run, table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table.write_csv("cells.csv")
    outputs = "--instances i.csv --bag-table b.csv --report page.html --figures figures"
    result = run("explain", "cells.csv", "--annotation", "cluster", *outputs.split())
    assert result.code == 0, result.err
    assert "Population 1: CD38 high" in result.err
    assert "cluster = 7" in result.out
    assert "cell_type = active" in result.out
    rows = pl.read_csv("i.csv").filter(population=1)["row"]
    assert (table["cell_type"][rows] == "active").mean() > 0.9
    assert pl.read_csv("b.csv")["doubt"].is_sorted(descending=True)
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert page.count("<img") == 3
    assert "<b>$ill" not in page
    assert {f.name for f in tmp_path.glob("figures/*")} == {
        "shares_1.pdf",
        "markers.pdf",
        "plane.pdf",
    }


def test_the_command_refuses_wrong_names_before_the_work(run, table, tmp_path):
    table.write_csv(tmp_path / "cells.csv")
    options = "--figures", tmp_path / "out", "--report", tmp_path / "out"
    assert "also another output" in run("explain", tmp_path / "cells.csv", *options).err
    assert not (tmp_path / "out").exists()
    misspelt = run("explain", tmp_path / "cells.csv", "--annotation", "clustre")
    assert "no column 'clustre' for --annotation" in misspelt.err


def test_the_command_writes_obs(run, table, tmp_path):
    anndata, pd = pytest.importorskip("anndata"), pytest.importorskip("pandas")
    obs = pd.DataFrame(table.drop(NAMES).to_dict(as_series=False)).rename(index=str)
    cells = anndata.AnnData(table[NAMES].to_numpy(), obs=obs.assign(population="theirs"))
    cells.write_h5ad(tmp_path / "cells.h5ad")
    assert run("explain", tmp_path / "cells.h5ad", "--instances", tmp_path / "out.h5ad").code == 0
    obs = anndata.read_h5ad(tmp_path / "out.h5ad").obs
    assert (obs["population"] == "theirs").all()
    assert (obs["cell_type"][obs["bagwise_population"] == "1"] == "active").mean() > 0.9


def test_the_command_writes_geojson(run, table, tmp_path):
    placed = table.drop("cluster").with_columns(origin_x=np.arange(len(table)), origin_y=0)
    placed.write_csv(tmp_path / "tiles.csv")
    options = "--instances", tmp_path / "map.geojson", "--patch-size", 1
    assert run("explain", tmp_path / "tiles.csv", *options).code == 0
    tiles = json.loads((tmp_path / "map.d1.geojson").read_text())["features"]
    marked = [tile for tile in tiles if tile["properties"]["measurements"]["population 1"]]
    rows = [int(tile["geometry"]["coordinates"][0][0][0]) for tile in marked]
    assert set(table["cell_type"][rows]) == {"active"}
    refused = run("explain", tmp_path / "tiles.csv", "--instances", tmp_path / "out.h5ad")
    assert "must be a .h5ad file too" in refused.err
