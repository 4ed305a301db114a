"""Parameters given by name, as on a command line."""

from ast import literal_eval
from collections.abc import Mapping
from typing import Any

from sklearn.base import clone


def with_parameters(estimator: Any, parameters: Mapping[str, Any]) -> Any:
    """Return a copy of an estimator with other parameters, or say which ones it has."""
    known = estimator.get_params()
    if unknown := [name for name in parameters if name not in known]:
        raise ValueError(
            f"{type(estimator).__name__} has no parameter {unknown[0]!r}. "
            f"It has: {', '.join(known)}."
        )
    return clone(estimator).set_params(**parameters)


def parse_setting(text: str) -> tuple[str, Any]:
    """Read ``name=value``. The value is a Python literal such as 0.1 or None, or else text."""
    name, equals, value = text.partition("=")
    if not (name.strip() and equals and value.strip()):
        raise ValueError(f"Write a parameter as NAME=VALUE, such as C=10; got {text!r}.")
    return name.strip(), _literal(value.strip())


def parse_grid_axis(text: str) -> tuple[str, list[Any]]:
    """Read ``name=value,value,...``."""
    name, values = parse_setting(text)
    if isinstance(values, str):
        values = [_literal(value.strip()) for value in values.split(",")]
    return name, list(values) if isinstance(values, list | tuple) else [values]


def _literal(text: str) -> Any:
    try:
        return literal_eval(text.capitalize() if text in ("true", "false", "none") else text)
    except (ValueError, SyntaxError):
        return text
