"""``bagwise review``."""

import secrets
import threading
import warnings
import webbrowser
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bagwise._runtime.files import check_writable
from bagwise._runtime.messages import BagwiseWarning, require_extra, warn
from bagwise.cli.data_options import DataOptions, with_data_options
from bagwise.cli.find import read_for_search
from bagwise.cli.options import Thumbnails, ThumbnailScale, TrainingData
from bagwise.cli.output import say, show

if TYPE_CHECKING:
    from bagwise.io.contents import Contents
    from bagwise.report.gallery import Gallery
    from bagwise.review.decisions import DecisionFile
    from bagwise.review.session import Session


@with_data_options
def review(
    data: Annotated[
        list[Path],
        typer.Argument(
            metavar="DATA",
            help="What to review: a table, an export of references, or a folder. With --model, "
            "several batches can be given.",
        ),
    ],
    positive: Annotated[
        str | None,
        typer.Option(
            metavar="LABEL",
            help="Search DATA, and give this label to each hit: a record of the kind that you "
            "seek. Records that have the label already are the first hits. If none has, look one "
            "up in the page.",
        ),
    ] = None,
    negative: Annotated[
        str | None,
        typer.Option(metavar="LABEL", help="In a search, the label of those already rejected."),
    ] = None,
    model: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Check this model's answers on DATA, and teach it."),
    ] = None,
    decisions: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Where your decisions are kept (default: NAME.review.sqlite, beside the model or "
            "else DATA).",
        ),
    ] = None,
    port: Annotated[
        int | None,
        typer.Option(
            min=0, max=65535, metavar="N", help="The page's port (default: any free one)."
        ),
    ] = None,
    no_browser: Annotated[
        bool, typer.Option("--no-browser", help="Print the page's address, and do not open it.")
    ] = False,
    explain: Annotated[
        str | None,
        typer.Option(metavar="CLASS", help="With --model, mark the evidence for this class."),
    ] = None,
    training_data: TrainingData = None,
    thumbnails: Thumbnails = None,
    thumbnail_scale: ThumbnailScale = None,
    *,
    data_options: DataOptions,
) -> None:
    """Judge records one by one in your browser. Each decision is saved and learned from at once.

    A record is a bag, such as a paper or a photograph. Give --positive to search for more of one
    kind, or --model to check and teach a model.
    """
    if (positive is None) == (model is None):
        raise ValueError(
            "Give either --positive LABEL, to search DATA for more like those, or --model FILE, to "
            "check and teach a model."
        )
    if model is None and (len(data) > 1 or explain or training_data):
        raise ValueError(
            "A search takes one DATA, and neither --explain nor --training-data. To search several "
            "exports together, put them in one folder."
        )
    if model is not None and negative is not None:
        raise ValueError("--negative is for a search with --positive, not for --model.")
    require_extra("starlette", "review"), require_extra("uvicorn", "review")
    from bagwise.report.files import thumbnail_files
    from bagwise.report.gallery import Gallery
    from bagwise.review.server import LOOPBACK, listen, make_app, serve

    subject = model or data[0]
    for needed in filter(None, [model, *data]):
        needed.stat()  # a mistyped name must not leave a file of decisions behind
    path = decisions or Path(f"{subject.resolve()}.review.sqlite")
    gallery = Gallery(None, thumbnail_files(thumbnails), thumbnail_scale)
    with _opened(path, positive) as file, listen(port, file.setting("port")) as listener:
        if model is None:
            session = _search(data[0], data_options, file, str(positive), negative, gallery)
        else:
            session = _labelling(data, data_options, file, model, gallery, explain, training_data)
        token = file.setting("token") or secrets.token_urlsafe(24)
        ticket, port = secrets.token_urlsafe(24), listener.getsockname()[1]
        site = f"http://{LOOPBACK}:{port}/"
        file.keep(token=token, port=port, address=(address := f"{site}?token={token}"))
        say(f"Your decisions are saved in {path} as you make them.")
        say("Press Ctrl+C here to stop, and run the same command to go on. The page is at")
        show(address)
        if not no_browser:  # some browsers do not return until they are closed
            entrance = f"{site}?ticket={ticket}"
            threading.Thread(target=webbrowser.open, args=[entrance], daemon=True).start()
        with closing(session):
            serve(make_app(session, f"Review of {subject.resolve().name}", token, ticket), listener)


@contextmanager
def _opened(path: Path, positive: str | None) -> Iterator["DecisionFile"]:
    """Open the file for this process alone. The system frees the lock even after a crash."""
    from filelock import FileLock, Timeout

    from bagwise._arrays.labels import spelling_key
    from bagwise.review.decisions import DecisionFile

    try:
        check_writable(path)
    except ValueError as error:
        raise ValueError(f"{error} Say where to keep your decisions with --decisions.") from error
    with closing(DecisionFile(path)) as file:
        try:
            lock = FileLock(path.with_name(f".{path.name}.lock")).acquire(timeout=0)
        except Timeout:
            address = file.setting("address", "the address that it printed")
            raise ValueError(f"This review is running already. Open {address}") from None
        with lock:
            earlier = file.setting("positive", positive) if file.current else positive
            if spelling_key(str(earlier)) != spelling_key(str(positive)):
                other = "a model" if earlier is None else f"a search for {earlier!r}"
                raise ValueError(
                    f"{path} holds the decisions of {other}. For another review, name another "
                    "file with --decisions."
                )
            file.keep(positive=positive)
            yield file


def _search(
    data: Path,
    options: DataOptions,
    file: "DecisionFile",
    positive: str,
    negative: str | None,
    gallery: "Gallery",
) -> "Session":
    from bagwise._arrays.labels import spelling_key
    from bagwise.review.search import SearchSession

    if negative is not None and spelling_key(negative) == spelling_key(positive):
        raise ValueError(f"The label {positive!r} cannot be both positive and negative.")
    contents = read_for_search(data, options)
    warnings.simplefilter("ignore", BagwiseWarning)  # the page says what matters of each ranking
    return SearchSession(contents, file, positive, negative, gallery)


def _labelling(
    data: list[Path],
    options: DataOptions,
    file: "DecisionFile",
    model_file: Path,
    gallery: "Gallery",
    explain: str | None,
    training_data: Path | None,
) -> "Session":
    from dataclasses import replace

    from bagwise.cli.saved import open_model, spelled_as_known
    from bagwise.review.labelling import LabellingSession

    model = open_model(model_file)
    if model.task not in ("novel", "closed"):
        raise ValueError(
            f"{model_file} is not a model of classes, so there are no classes to review. To find "
            "more like some known examples, use --positive LABEL instead of --model."
        )
    if explain is not None:
        gallery = replace(gallery, red_class=spelled_as_known([explain], model)[0])
    batches = {path.resolve(): options.read(path, model=model) for path in data}
    earlier: dict[str, dict[str, Any]] = file.setting("batches", {})
    batches |= _earlier_batches(earlier, set(batches), model)
    reading = {name: value for name, value in options.reading.items() if "labels" not in name}
    kept = {str(path): earlier.get(str(path)) for path in batches}
    file.keep(batches=kept | {str(path.resolve()): reading for path in data})
    return LabellingSession(batches, file, model, model_file, gallery, training_data)


def _earlier_batches(
    readings: dict[str, dict[str, Any]], given: set[Path], model: Any
) -> dict[Path, "Contents"]:
    """Read again those that can still be read, as a new class may need several batches to show."""
    batches = {}
    for path in (Path(name) for name in readings if Path(name) not in given):
        try:
            batches[path] = DataOptions(readings[str(path)], {}).read_quietly(path, model)
            say(f"The earlier batch {path} is in the queue too.")
        except (ValueError, OSError) as error:
            warn(f"The earlier batch {path} has left the queue, as it cannot be read: {error}")
    return batches
