"""The ``bagwise`` command: gathers the subcommands, and turns mistakes into one message."""

import sys
import warnings
from inspect import getdoc, signature
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from bagwise import __version__
from bagwise._runtime.messages import BagwiseWarning, show_progress
from bagwise.cli.demo import demo
from bagwise.cli.discover import discover
from bagwise.cli.encode import encode
from bagwise.cli.evaluate import evaluate
from bagwise.cli.explain import explain
from bagwise.cli.find import find
from bagwise.cli.fit import fit
from bagwise.cli.flags import SingleValueCommand, learn_flags
from bagwise.cli.inspect import inspect
from bagwise.cli.output import say
from bagwise.cli.predict import predict
from bagwise.cli.review import review
from bagwise.cli.update import update


def _without_switch_types(parameters: list[Any]) -> list[Any]:
    """A switch takes no value, so its help shows no type."""
    for parameter in parameters:
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    return parameters


class _Command(SingleValueCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return _without_switch_types(super().get_params(ctx))


class _Commands(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _without_switch_types(super().get_params(ctx))


app = typer.Typer(
    cls=_Commands, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
)
_IN_ORDER = demo, inspect, fit, predict, find, review, evaluate, explain, encode, discover, update
for command in _IN_ORDER:
    # The terminal wraps each paragraph anew, and would keep the docstring's line breaks too.
    paragraphs = (each.replace("\n", " ") for each in str(getdoc(command)).split("\n\n"))
    app.command(cls=_Command, help="\n\n".join(paragraphs))(command)
    learn_flags(list(signature(command).parameters))


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"bagwise {__version__}")
        raise typer.Exit


@app.callback(
    help="Learn from things that have many parts and one label, such as slides, photographs or "
    "papers.\n\nSuch a thing is called a bag, and its parts are instances, such as a slide's "
    "patches. Features are the numbers that describe an instance. A bag is novel if it fits no "
    "class seen in training.\n\nTo see it at work, run: bagwise demo"
)
def _bagwise(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Take the options that come before a command."""


def _print_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    say(f"Note: {message}")


def main(arguments: list[str] | None = None) -> None:
    """Run the command line, and exit with 0, 1 for a mistake, or 2 for wrong usage."""
    try:
        with warnings.catch_warnings(), show_progress():
            # Notes are part of a command's output, so Python's warning settings must not hide them.
            warnings.simplefilter("default", BagwiseWarning)
            warnings.showwarning = _print_warning
            app(arguments, prog_name="bagwise")
    except (ValueError, ImportError, OSError, MemoryError) as error:
        filename = getattr(error, "filename", None)
        reason = f"{filename}: {getattr(error, 'strerror', '')}." if filename else str(error)
        say(f"Error: {reason or 'out of memory.'}")
        sys.exit(1)
