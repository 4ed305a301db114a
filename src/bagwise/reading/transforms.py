"""Bring raw intensities and counts to the scale on which their fields compare them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from bagwise.bags import Bags
from bagwise.tables.numbers import is_whole
from bagwise.tables.options import ReadOptions
from bagwise.tables.remarks import Remarks
from bagwise.tables.schema import Schema

_COFACTOR = 5.0
_TOTAL = 10_000


def transformed(
    bags: Bags,
    usual: tuple[str | None, float | None],
    options: ReadOptions,
    schema: Schema,
    remarks: Remarks,
) -> Bags:
    """Apply the user's transform, else the model's, else the `usual` one with its cofactor.

    With a model, "none" says that the values have been transformed already.
    """
    stored = bags.provenance.get("options", {})  # a bag file holds values that are transformed
    recalled = options.recalled
    fitted = next(iter(recalled.get("transform", ())), "none")
    has_model = hasattr(options.model, "provenance_")
    name = options.transform or (fitted if has_model else usual[0]) or "none"
    if has_model and name not in (fitted, "none"):
        raise ValueError(f"The model was fitted with `transform` {fitted}, so it cannot be {name}.")
    if options.cofactor is not None and name != "arcsinh":
        raise ValueError("`cofactor` applies only when `transform` is arcsinh.")
    if stored.get("transform", ["none"]) != ["none"]:
        if options.transform not in (None, "none", *stored["transform"]):
            raise ValueError(f"This file has had the `transform` {stored['transform'][0]} already.")
        return bags
    if name == "none":
        if usual[0] is not None:  # so that a model of transformed values can refuse these
            schema.remember("transform", fitted)
            if options.transform is None and "transform" not in recalled:
                remarks.warn(
                    "These are raw values, and the model takes them as they are. If its training "
                    "data had been normalised, do the same to these first."
                )
        schema.options |= {
            key: recalled[key] for key in ("transform", "cofactor") if key in recalled
        }
        return bags
    if bags.encoder is not None:
        raise ValueError("`transform` is for measurements, not for what an encoder makes.")
    schema.remember("transform", name)
    if name == "arcsinh":
        cofactor = options.cofactor or next(
            iter(recalled.get("cofactor", ())), usual[1] or _COFACTOR
        )
        if has_model and [cofactor] != recalled["cofactor"]:
            raise ValueError(
                f"The model was fitted with the `cofactor` {recalled['cofactor'][0]:g}."
            )
        schema.remember("cofactor", float(cofactor))
        function: Callable[[Any], Any] = partial(_arcsinh, cofactor=float(cofactor))
    else:
        function = _log_normalised
    told = f"Values were transformed: {describe_transform(schema.options)}."
    if options.transform is None and not has_model:
        remarks.warn(
            f"{told} That is usual for such data; `transform` none keeps them as they are."
        )
    elif options.transform is None and name == "log-normalise" and _look_logged(bags[0]):
        raise ValueError(
            "The model log-normalises counts, but these values are small fractions. If they have "
            "been log-normalised already, give `transform` none; if not, `transform` log-normalise."
        )
    else:
        remarks.note(told)
    if bags.sparse is not None:
        return bags.with_instances(function(bags.sparse))
    return bags.map_instances(function, bags.n_features).replace(feature_names=bags.feature_names)


def _look_logged(values: Any) -> bool:
    return not is_whole(values) and values.max() < np.log(1e6)


def describe_transform(options: dict[str, list[Any]]) -> str:
    """Say what the transform that these stored options name does."""
    if options["transform"] == ["none"]:
        return "they are used as they are"
    if options["transform"] == ["arcsinh"]:
        return f"arcsinh(value / {options['cofactor'][0]:g})"
    return f"each instance is scaled to a total of {_TOTAL:,}, then log(1 + value) is taken"


def _arcsinh(values: Any, cofactor: float) -> Any:
    return np.arcsinh(values / cofactor).astype(np.result_type(values.dtype, np.float32))


def _log_normalised(counts: Any) -> Any:
    if counts.min() < 0:
        raise ValueError(
            "The `transform` log-normalise is for counts, but some values are negative. If they "
            "have been normalised already, give `transform` none."
        )
    totals = counts.sum(axis=1, dtype=np.float64)
    scale = (_TOTAL / np.where(totals > 0, totals, 1)).astype(np.result_type(counts.dtype, "f4"))
    scaled = counts * scale[:, None]
    return np.log1p(scaled) if isinstance(scaled, np.ndarray) else scaled.tocsr().log1p()
