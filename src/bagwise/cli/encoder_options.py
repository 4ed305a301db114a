"""The options that say how photographs, documents and proteins become bags."""

import copy
from pathlib import Path
from typing import Annotated, Any

import typer

from bagwise.cli.flags import flag_of


def _option(help_text: str, *names: str, **more: Any) -> Any:
    panel = "Photographs, documents and proteins"
    return typer.Option(*names, help=help_text, rich_help_panel=panel, show_default=False, **more)


def build_encoder(
    source: Path,
    fitted: Any = None,
    *,
    encoder: Annotated[
        str | None,
        _option(
            "What turns the files into numbers: sbn (colours, for photographs), tfidf (word "
            "counts, for documents), triads or esm (for proteins), or a pretrained model's folder "
            "or name on the Hugging Face hub. sbn, tfidf and triads need no download.",
            metavar="NAME",
        ),
    ] = None,
    revision: Annotated[
        str | None,
        _option("Which version of the hub's model: a branch, tag or commit.", metavar="NAME"),
    ] = None,
    patches: Annotated[
        int | None,
        _option("Cut each photograph into this many patches (default: 6).", min=1, metavar="N"),
    ] = None,
    whole_picture: Annotated[
        bool, _option("Add the whole photograph as an instance.", "--whole-picture")
    ] = False,
    image_size: Annotated[
        int | None,
        _option("Resize each patch to this many pixels a side for the model.", min=16, metavar="N"),
    ] = None,
    white_level: Annotated[
        float | None,
        _option("The value of white in pictures of over 8 bits, such as 4095.", metavar="N"),
    ] = None,
    masks: Annotated[
        Path | None,
        _option(
            "Pictures that mark out regions, named like the photographs. Each region is a patch.",
            metavar="FOLDER",
        ),
    ] = None,
    domains: Annotated[
        Path | None,
        _option(
            "Cut proteins at the domains in this table, with columns id, start and end.",
            metavar="FILE",
        ),
    ] = None,
    window: Annotated[
        int | None,
        _option("Cut proteins into pieces of this length (default: 100).", min=3, metavar="N"),
    ] = None,
    components: Annotated[
        int | None,
        _option(
            "Compress the features to this many, in a way learned from the training bags.",
            min=1,
            metavar="N",
        ),
    ] = None,
    device: Annotated[
        str | None,
        _option("Where to compute, such as cuda. Encoders find a GPU themselves.", metavar="NAME"),
    ] = None,
    no_cache: Annotated[bool, _option("Keep no encoded features on disk.", "--no-cache")] = False,
) -> Any:
    """Return the encoder for `source`, or None if that is not raw data.

    `fitted` is the encoder of a model, which the options may not contradict.
    """
    options: dict[str, Any] = {
        "revision": revision,
        "patches": patches,
        "whole_picture": whole_picture or None,
        "image_size": image_size,
        "white_level": white_level,
        "masks": masks and str(masks),
        "domains": domains and str(domains),
        "window": window,
        "n_components": components,
    }
    given = {name: value for name, value in options.items() if value is not None}
    wants_text = bool(encoder or components) or getattr(fitted, "kind", None) == "documents"
    if not _is_raw(source, wants_encoder=bool(encoder or fitted), wants_text=wants_text):
        if source.exists() and (encoder or given):
            flag = "--encoder" if encoder else flag_of(next(iter(given)))
            raise ValueError(f"{flag} is for photographs, documents or proteins, not {source}.")
        return None

    from bagwise.encoders.sources import choose_encoder

    chosen = choose_encoder(source, encoder) if fitted is None else copy.copy(fitted)
    accepted = chosen.get_params()
    if unknown := [name for name in given if name not in accepted]:
        raise ValueError(f"{flag_of(unknown[0])} does not apply to {chosen.describe()}.")
    if fitted is not None:
        given = _agree_with(fitted, source, encoder, given)
    given |= {"device": device, "cache": not no_cache}
    return chosen.set_params(**{name: value for name, value in given.items() if name in accepted})


def _is_raw(source: Path, wants_encoder: bool, wants_text: bool) -> bool:
    if source.suffix.lower() == ".txt" and not wants_encoder:
        return False  # a table
    from bagwise.encoders.sources import holds_raw_data, is_table

    return holds_raw_data(source) or (wants_text and is_table(source))


def _agree_with(
    fitted: Any, source: Path, encoder: str | None, given: dict[str, Any]
) -> dict[str, Any]:
    """Return the options that a fitted encoder takes anew; refuse those that contradict it."""
    from bagwise.encoders.sources import choose_encoder

    before = fitted.get_params()
    per_source = {name: given.pop(name, None) for name in ("masks", "domains") if before.get(name)}
    if missing := [name for name, value in per_source.items() if value is None]:
        raise ValueError(
            f"The model was fitted with {flag_of(missing[0])}, so these bags need it too."
        )
    if "white_level" in given and fitted.levels_ is None and fitted.preprocessing_ > 1:
        per_source["white_level"] = given.pop("white_level")  # it has seen only 8-bit pictures
    if encoder and getattr(fitted, "folder_", None) and Path(encoder).is_dir():
        return per_source | {"model": encoder}  # the folder has moved; loading checks its content
    differing = [flag_of(name) for name, value in given.items() if value != before[name]]
    if encoder:
        asked = choose_encoder(source, encoder)
        if type(asked) is not type(fitted) or asked.get_params().get("model") != before.get(
            "model"
        ):
            differing.append("--encoder")
    if differing:
        raise ValueError(f"The model was fitted on {fitted.describe()}. Leave out {differing[0]}.")
    return per_source
