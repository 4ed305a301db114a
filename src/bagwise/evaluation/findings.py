"""What the results of an evaluation amount to, in words. Every figure here is also in a table."""

from collections.abc import Iterator

import numpy as np

from bagwise.evaluation.intervals import LEVEL
from bagwise.evaluation.records import positive_class
from bagwise.evaluation.results import ConfounderCheck, Results
from bagwise.evaluation.risk_groups import RiskGroups
from bagwise.evaluation.study import BAG, GROUP, Study
from bagwise.evaluation.verdict import ALPHA, verdict
from bagwise.evaluation.wording import capitalised, number, pvalue, with_interval
from bagwise.tasks.scoring.base import NOVEL, Key

_MOST_DATASETS = 12


def headline(results: Results) -> str:
    """Give all the findings, one on a line."""
    return "\n".join([*main_findings(results), *cautions(results), *details(results)])


def main_findings(results: Results) -> list[str]:
    """Say whether any method is better, and how well the best does on each data set."""
    if not (ranked := results.ranked_methods()):
        heading = results.protocol.scoring.measures[results.measure].heading
        undefined = (
            f"No {heading} can be measured, because the test bags' labels do not vary enough."
        )
        return [undefined if results.studies else "Every method failed."]
    sets = [data for data in results.datasets if (data, ranked[0]) in results.studies]
    texts = [
        verdict(results),
        *(_performance(results, d, ranked[0]) for d in sets[:_MOST_DATASETS]),
    ]
    if len(sets) > _MOST_DATASETS:
        texts.append(f"The table has {len(sets) - _MOST_DATASETS} more data sets.")
    return list(filter(None, texts))


def cautions(results: Results) -> list[str]:
    """Name each confounder that predicts the label, with the best method's figures around it."""
    return [
        _confounded(results, data, check)
        for data, checks in results.confounder_checks.items()
        for check in checks
        if check.confounder.predicts
    ]


def details(results: Results) -> list[str]:
    """Say what else matters in the best method's answers. Data sets are never mixed."""
    ranked = results.ranked_methods()
    if len(results.datasets) > 1 or not ranked:
        return []
    (data,) = results.datasets
    views, key = results.views(data, ranked[0]), Key(results.measure)
    texts = list(study_details(views[BAG]))
    if GROUP in views and np.isfinite(views[GROUP].values[key]):
        texts.append(
            f"With one answer for each {group_word(results, data)}, its "
            f"{beside_chance(views[GROUP], results.measure, 'is ')}."
        )
    return [" ".join(texts)] if texts else []


def design(results: Results) -> str:
    """Say which folds ran, and what the groups were."""
    texts = _by_dataset({n: results.protocol.describe_run(*p) for n, p in results.plans.items()})
    sets = [*(plan[0] for plan in results.plans.values()), *map(results.tested, results.datasets)]
    return " ".join(texts + _by_dataset({each.name: each.describe_groups() for each in sets}))


def title(results: Results, data: str) -> str:
    """Name the bags that were tested, which an external cohort's training data are not."""
    place = results.place(data)
    return f"{place['data']} (trained on {data})" if "trained_on" in place else data


def group_word(results: Results, data: str) -> str:
    """Return what one of a data set's groups is called, such as "patient"."""
    return results.tested(data).group_name or "group"


def positive_name(results: Results, data: str) -> str | None:
    """Return the label of a data set's positive class, if it has one."""
    dataset, protocol = results.plans[data][0], results.protocol
    if protocol.task.needs_positive:
        return str(dataset.labels[dataset.is_positive][0])
    name = protocol.scoring.fitted_to(dataset.labels, positive_class(dataset)).positive
    return name if name != NOVEL else None


def heading_of(study: Study, measure: str) -> str:
    """Name a measure, with its class if it is of one class alone."""
    heading, positive = study.scoring.measures[measure].heading, study.scoring.positive
    is_one_sided = measure == "average_precision" and positive is not None
    return f"{heading} for {positive!r}" if is_one_sided else heading


def beside_chance(study: Study, measure: str, verb: str = "", place: str = "") -> str:
    """Write a measure's name, its figure and interval, and what chance gives."""
    figure = with_interval(study.figures[Key(measure)], f"{LEVEL:.0%} interval ")
    chance = study.chance.get(Key(measure))
    against = "" if chance is None else f", where chance gives {number(chance)}"
    return f"{heading_of(study, measure)} {verb}{figure}{place}{against}"


def chance_warning(study: Study) -> str:
    """Say so if the main measures have intervals, and none of them clears chance."""
    judged = [
        name
        for name, measure in study.scoring.measures.items()
        if measure.is_main
        and Key(name) in study.chance
        and np.isfinite(study.figures[Key(name)].low)
    ]
    if not judged or any(map(study.beats_chance, judged)):
        return ""
    key = Key(study.scoring.signal)
    if study.values[key] > (1 + study.chance.get(key, np.nan)) / 2:
        return "That looks good, but there are too few bags or groups to tell it from chance."
    return "No signal was found: these answers could be chance."


def study_details(study: Study) -> Iterator[str]:
    """Yield a sentence on each measure that the headline leaves out, and a reader must know."""
    values = {key.column: value for key, value in study.values.items() if np.isfinite(value)}
    found = {k.part: v for k, v in study.values.items() if k.measure == "sensitivity" and v == v}
    if (positive := study.scoring.positive) in found and f"specificity_{positive}" in values:
        yield (
            f"It finds {found[positive]:.0%} of the {positive!r} bags (sensitivity), and rules "
            f"that class out for {values[f'specificity_{positive}']:.0%} of the others "
            "(specificity)."
        )
    elif found and found[worst := min(found, key=found.__getitem__)] < 1:
        kind = study.scoring.part_name
        yield f"The {kind} that it finds least is {worst!r}, in {found[worst]:.0%} of its bags."
    if values.get("called_novel"):
        yield f"It calls {values['called_novel']:.1%} of the bags novel, which is wrong here."
    if "novel_recall" in values:
        yield (
            f"It finds {values['novel_recall']:.0%} of the novel bags, and wrongly calls "
            f"{values['false_novel_rate']:.0%} of the known bags novel."
        )
    if "test_twins" in values:
        yield (
            f"That is optimistic: on average {values['test_twins']:.0f} of the 200 test bags have "
            "a twin in training, which is the same bag with other noise."
        )
    if "prior_error" in values:
        yield (
            "Its estimate of the prior, the share of positives among the unlabelled bags, is off "
            f"by {values['prior_error']:.2f} on average."
        )
    if "mae" in values:
        yield (
            f"In the units of the label, it is off by {number(values['mae'])} on average; always "
            f"naming the median is off by {number(study.chance[Key('mae')])}."
        )
    if "c_index" in values and np.isfinite(p := RiskGroups.of(study).log_rank()):
        outcome = "differ in survival" if p < ALPHA else "are not shown to differ in survival"
        yield f"Its low, middle and high risk groups {outcome} (log-rank p = {pvalue(p)})."


def _performance(results: Results, data: str, method: str) -> str:
    pooled, study = results.studies[data, method], results.fair_study(data, method)
    measure, signal, where = results.measure, study.scoring.signal, f" on {title(results, data)}"
    if results.protocol.task.needs_positive:
        where = f" for {positive_name(results, data)!r}{where}"
    if study is not pooled:
        measure, where = signal, f" within each held-out fold of {title(results, data)}"
    rivals = results.baselines[data] if measure == study.scoring.headline else {}
    texts = [f"{method} reaches {beside_chance(study, measure, place=where)}."]
    for name, rival in rivals.items():
        texts.append(f'That stands against {number(rival.values[Key(measure)])} for "{name}".')
    if signal != measure and np.isfinite(study.values[Key(signal)]):
        texts.append(f"Its {beside_chance(study, signal, 'is ')}.")
    if study is not pooled:
        texts.append(
            f"With the folds pooled, its {heading_of(study, signal)} is "
            f"{number(pooled.values[Key(signal)])}. That figure misleads: the folds differ in "
            "their mix of labels, so the scores that different folds' models give are not on one "
            "scale."
        )
    return " ".join([*texts, chance_warning(study)]).strip()


def _confounded(results: Results, data: str, check: ConfounderCheck) -> str:
    found, within, held_out = check.confounder, check.within_levels, check.levels_held_out
    assert within is not None
    signal = within.scoring.signal
    of_data = f" of {title(results, data)}" if len(results.datasets) > 1 else ""
    key, heading = Key(signal), heading_of(within, signal)
    texts = [
        f"Caution: {found.name}{of_data} alone predicts the label, with {heading} "
        f"{with_interval(found.alone)}, where chance gives {number(found.chance)}."
    ]
    if np.isnan(within.values[key]):
        texts.append(
            f"The label never varies within one {found.level_name}, so these data cannot show "
            f"whether {check.method} has learned the label or {found.name}."
        )
        return " ".join(texts)
    figure = with_interval(within.figures[key])
    texts.append(f"Within one {found.level_name}, {check.method} has {heading} {figure}.")
    if held_out is not None and np.isfinite(held_out.values[key]):
        figure = with_interval(held_out.figures[key])
        texts.append(f"On a {found.level_name} that is held out of training, it has {figure}.")
    if results.studies[data, check.method].beats_chance(signal) and not within.beats_chance(signal):
        texts.append(
            f"{capitalised(found.name)} may thus explain all that {check.method} seems to find."
        )
    return " ".join(texts)


def _by_dataset(texts: dict[str, str]) -> list[str]:
    """Say once what holds for every data set, and otherwise name each."""
    distinct = list(dict.fromkeys(texts.values()))
    if len(distinct) == 1:
        return distinct
    return [f"{', '.join(n for n in texts if texts[n] == text)}: {text}" for text in distinct]
