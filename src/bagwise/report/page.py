"""Fill a template into one HTML file that needs nothing outside itself."""

import base64
import io
import re
import warnings
from functools import cache
from os import PathLike
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib import rc_context
from matplotlib.figure import Figure, SubFigure
from PIL.Image import Image

from bagwise import __version__
from bagwise._runtime.files import atomic_write
from bagwise.evaluation.wording import number

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def write_page(path: str | PathLike[str], template: str, **context: Any) -> None:
    """Render `template`, and write it atomically."""
    text = render(template, **context)
    with atomic_write(path) as file:
        file.write(text.encode(errors="replace"))


def render(template: str, **context: Any) -> str:
    """Fill `template`, escaping every value."""
    return _environment().get_template(template).render(version=__version__, **context)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("bagwise.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["cell"] = _cell
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment


def figure_uri(figure: Figure | SubFigure) -> str:
    """Return a figure as the ``src`` of an image. The browser draws its text, of any script."""
    buffer = io.BytesIO()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.figure.savefig(
            buffer, format="svg", bbox_inches="tight", transparent=True, metadata={"Date": None}
        )
    return image_uri(_NOT_XML.sub(" ", buffer.getvalue().decode()).encode(), "svg+xml")


def picture_uri(picture: Image, kind: str) -> str:
    """Return a picture as the ``src`` of an image, encoded as ``png`` or ``jpeg``."""
    buffer = io.BytesIO()
    picture.save(buffer, kind)
    return image_uri(buffer.getvalue(), kind)


def image_uri(content: bytes, kind: str) -> str:
    """Return an encoded image as a data URI."""
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _cell(value: Any) -> str:
    if value is None or value != value:
        return ""
    if not isinstance(value, float):
        return str(value)
    return f"{value:.2g}" if 0 < abs(value) < 0.01 else number(value)
