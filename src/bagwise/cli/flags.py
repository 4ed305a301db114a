"""Flags: how the library's messages name them, and how often each may be given."""

import re
from collections import Counter
from typing import Any

from typer.core import TyperCommand

from bagwise.catalogue import METHODS

_IRREGULAR = {
    "ignore_columns": "--ignore-column",
    "covariates": "--covariate",
    "keep_columns": "--keep-column",
    "merge_groups=False": "--no-merge-groups",
    "n_groups": "--candidates",
    "n_components": "--components",
    "negatives": "--negative",
    "priors": "--prior",
    "model": "--encoder",
    "encoder_": "encoder (bagwise encode SOURCE --like MODEL)",
    "PUClassifier": "--method pu --positive LABEL",
}
_FLAGS = {method.estimator: f"--method {name}" for name, method in METHODS.items()} | _IRREGULAR


def learn_flags(parameters: list[str]) -> None:
    """Take note of parameters that have a flag of the same name."""
    for name in parameters:
        _FLAGS.setdefault(name, "--" + name.replace("_", "-"))


def flag_of(parameter: str) -> str:
    """Return how a parameter, or ``parameter=value``, is set on the command line."""
    return _FLAGS.get(parameter, f"--set {parameter}")


def method_of(model: Any) -> str:
    """Name a model's method as ``--method`` does, for a reader who has never seen its class."""
    if type(model).__name__ == "UnlabelledAsNegative" and model.classifier is not None:
        return method_of(model.classifier)
    detector = type(getattr(model, "detector", None)).__name__
    for name, method in METHODS.items():
        if (
            method.estimator == type(model).__name__
            and method.detector in (None, detector)
            and all(getattr(model, key, None) == value for key, value in method.parameters.items())
        ):
            return name
    return type(model).__name__


def with_flags(message: str) -> str:
    """Replace each backticked name, except within the quotes around a user's own text."""
    pattern = r"""(?<!\w)('[^'\n]*'|"[^"\n]*")|`([\w=]+)`"""
    return re.sub(pattern, lambda found: found[1] or flag_of(found[2]), message)


class SingleValueCommand(TyperCommand):
    """Refuses a second value for an option that takes one, which would replace the first."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Count the options, then parse them as usual."""
        counts = Counter(self.make_parser(ctx).parse_args(list(args))[2])
        for option, count in counts.items():
            if count > 1 and not option.multiple and not getattr(option, "is_flag", False):
                ctx.fail(f"{max(option.opts, key=len)} takes one value, but was given {count}.")
        return super().parse_args(ctx, args)
