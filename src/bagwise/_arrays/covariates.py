"""Values for a whole bag, such as age or stage: floats (NaN if missing) or text ("" if missing)."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from bagwise._arrays.labels import is_missing, spelling_key
from bagwise._arrays.types import Columns

NUMBER, CATEGORY = "number", "category"


def as_covariates(given: Any, ids: NDArray[np.str_]) -> Columns:
    """Accept a mapping, a data frame, or an array with a row per bag."""
    if given is None:
        return {}
    if hasattr(given, "columns"):
        given = {name: given[name].to_numpy() for name in given.columns}
    elif not isinstance(given, Mapping):
        table = np.asarray(given, dtype=None if isinstance(given, np.ndarray) else object)
        if table.dtype.names:
            given = {name: table[name] for name in table.dtype.names}
        else:
            given = {f"covariate_{n}": own for n, own in enumerate(np.atleast_2d(table.T), 1)}
    return {str(name): _column(str(name), values, ids) for name, values in given.items()}


def _column(name: str, given: Any, ids: NDArray[np.str_]) -> NDArray[Any]:
    values = np.asarray(given, dtype=None if isinstance(given, np.ndarray) else object)
    if values.shape != ids.shape:
        raise ValueError(
            f"Covariate {name!r} needs one value for each of {len(ids)} bags, but has shape "
            f"{values.shape}."
        )
    if values.dtype.kind == "O":
        missing = is_missing(values)
        is_number = np.array([isinstance(value, Real | np.bool_) for value in values], bool)
        if (is_number & ~missing).any() and len(texts := np.flatnonzero(~is_number & ~missing)):
            raise _no_number(name, values, ids, texts[0])
        are_numbers = (is_number | missing).all()
        values = np.where(missing, np.nan if are_numbers else "", values)
        values = values.astype(float if are_numbers else str)
    if values.dtype.kind not in "biuf":
        return values.astype(str, copy=False)
    if len(infinite := np.flatnonzero(np.isinf(values))):
        raise _no_number(name, values, ids, infinite[0])
    return values.astype(float, copy=False)


def kinds_of(covariates: Columns) -> dict[str, str]:
    """Say of each whether it is a number or a category."""
    return {name: NUMBER if own.dtype.kind == "f" else CATEGORY for name, own in covariates.items()}


def require_values(covariates: Columns, ids: NDArray[np.str_]) -> None:
    """Refuse bags that have no value for a covariate."""
    for name, values in covariates.items():
        if len(lacking := ids[is_missing(values)]):
            others = f", nor have {len(lacking) - 1:,} more" if len(lacking) > 1 else ""
            raise ValueError(
                f"Bag {str(lacking[0])!r} has no value for the covariate {name!r}{others}. Fill it "
                "in, or leave out the bag or the covariate."
            )


def as_fitted(covariates: Columns, kinds: Mapping[str, str], ids: NDArray[np.str_]) -> Columns:
    """Return those that a model was fitted on, in its order and of its `kinds`."""
    if absent := [name for name in kinds if name not in covariates]:
        raise ValueError(
            f"The model was fitted with the covariate {absent[0]!r}, which bag {str(ids[0])!r} and "
            "the others lack. Give it in a table of `labels`, or as Bags(..., covariates=)."
        )
    require_values({name: covariates[name] for name in kinds}, ids)
    found = kinds_of(covariates)
    if texts := [name for name in kinds if (kinds[name], found[name]) == (NUMBER, CATEGORY)]:
        raise _no_number(texts[0], covariates[texts[0]], ids, 0)
    return in_one_spelling(
        {n: covariates[n] if kinds[n] == NUMBER else _as_text(covariates[n]) for n in kinds}
    )


def in_one_spelling(covariates: Columns) -> Columns:
    """Make one category of those that differ only in case, spaces, Unicode form or a period."""
    return {
        name: own if own.dtype.kind == "f" else np.array([*map(_category_key, own.tolist())])
        for name, own in covariates.items()
    }


def _category_key(text: str) -> str:
    return spelling_key(normalize("NFKC", text)).removesuffix(".") or text.strip()


def join_covariates(parts: Sequence[Columns], sizes: Sequence[int]) -> Columns:
    """Put the parts' values one after another; a part without a covariate has it missing."""
    joined = {}
    for name in dict.fromkeys(name for part in parts for name in part):
        own = [p.get(name, np.full(size, np.nan)) for p, size in zip(parts, sizes, strict=True)]
        are_numbers = all(values.dtype.kind == "f" for values in own)
        joined[name] = np.concatenate(own if are_numbers else [_as_text(values) for values in own])
    return joined


def _as_text(values: NDArray[Any]) -> NDArray[Any]:
    if values.dtype.kind != "f":
        return values
    return np.where(np.isnan(values), "", np.char.mod("%.15g", values))


def _no_number(name: str, values: NDArray[Any], ids: NDArray[np.str_], at: int) -> ValueError:
    return ValueError(
        f"The covariate {name!r} holds numbers, but bag {str(ids[at])!r} has "
        f"{values.tolist()[at]!r}. Replace it with a finite number."
    )
