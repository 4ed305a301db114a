"""What a plot can be given: the results of an evaluation, or a fitted model with test bags."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from bagwise.evaluation.results import Results
from bagwise.evaluation.scoring import study_of_model
from bagwise.evaluation.study import Study
from bagwise.tasks.dataset import listed


def studies_in(
    source: Any,
    bags: Any = None,
    y: Any = None,
    data: str | None = None,
    method: str | None = None,
    positive: Any = None,
) -> dict[str, Study]:
    """Return the study of each method or model, by name and best first."""
    if not isinstance(source, Results):
        models = named_models(source).items()
        return {name: study_of_model(model, bags, y, positive) for name, model in models}
    data = chosen_data(source, data)
    methods = source.ranked_methods() if method is None else [method]
    studies = {m: source.fair_study(data, m) for m in methods if source.records_of(data, m)}
    if not studies:
        raise ValueError(f"There is nothing to plot: {method or 'every method'} failed on {data}.")
    if positive is None:
        return studies
    labels = source.plans[data][0].labels
    if str(positive) not in labels.astype(str):
        raise ValueError(f"No bag has the positive label {positive!r}.")
    scoring = source.protocol.scoring.fitted_to(labels, str(positive))
    return {name: replace(study, scoring=scoring) for name, study in studies.items()}


def chosen_data(results: Results, data: str | None) -> str:
    """Return the data set to plot, which need not be named if there is only one."""
    if data is None and len(results.datasets) > 1:
        raise ValueError(f"Say which data set to plot with `data`: {listed(results.datasets)}.")
    return results.datasets[0] if data is None else data


def named_models(source: Any) -> dict[str, Any]:
    """Give one model the name of its class; several come with their names."""
    return dict(source) if isinstance(source, Mapping) else {type(source).__name__: source}


def is_measured(source: Any) -> bool:
    """Tell results and models from plain numbers."""
    return isinstance(source, Results) or all(
        hasattr(each, "get_params") for each in named_models(source).values()
    )
