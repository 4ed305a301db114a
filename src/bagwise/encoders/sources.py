"""Read a folder of photographs or documents, or a FASTA file, as labelled bags."""

import copy
import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bagwise.encoders.base import Encoder
from bagwise.encoders.files import SUFFIXES, Kind, commonest_kind, list_files, of_kind
from bagwise.encoders.image_encoders import ImageEncoder, SBNEncoder
from bagwise.encoders.protein_encoders import ESMEncoder, TriadEncoder
from bagwise.encoders.proteins import read_fasta
from bagwise.encoders.text_encoders import TextEncoder, TfidfEncoder
from bagwise.io.contents import Contents
from bagwise.io.references import find_exports
from bagwise.io.table_files import TABLE_SUFFIXES
from bagwise.tables.remarks import quoted

NAMED: dict[str, type[Encoder]] = {
    "sbn": SBNEncoder,
    "tfidf": TfidfEncoder,
    "triads": TriadEncoder,
    "esm": ESMEncoder,
}
PRETRAINED: dict[Kind, type[Encoder]] = {
    "photographs": ImageEncoder,
    "documents": TextEncoder,
    "proteins": ESMEncoder,
}


def holds_raw_data(path: str | os.PathLike[str]) -> bool:
    """Tell whether a file or folder holds photographs, documents or FASTA."""
    return Path(path).exists() and commonest_kind(list_files(Path(path))) is not None


def is_table(source: Path) -> bool:
    """Tell whether `source` is a table, whose rows can be documents, or exported references."""
    is_named_so = source.suffix.lower() in TABLE_SUFFIXES and not source.is_dir()
    return is_named_so or (source.exists() and bool(find_exports(source)))


def choose_encoder(source: Path, name: str | None = None) -> Encoder:
    """Return the encoder called `name`, or else the one that suits the files in `source`.

    A name that is not in `NAMED` is the pretrained model for that encoder to run.
    """
    if name is not None and (named := NAMED.get(name.lower().replace("-", ""))):
        return named()
    kind = "documents" if is_table(source) else commonest_kind(list_files(source))
    if kind is None:
        suffixes = ", ".join(suffix for each in SUFFIXES.values() for suffix in each)
        raise ValueError(f"{source} holds no photographs, documents or proteins ({suffixes}).")
    if name is None:
        return PRETRAINED[kind]()
    if "/" not in name and not Path(name).is_dir():
        raise ValueError(
            f"There is no encoder {name!r}. Choose {', '.join(NAMED)}, a model's folder, or its "
            "name on the Hugging Face hub, such as microsoft/resnet-50."
        )
    return PRETRAINED[kind]().set_params(model=name)


def read_raw_data(
    path: str | os.PathLike[str],
    encoder: Encoder | str | os.PathLike[str] | None = None,
    encoding: str = "utf-8",
) -> Contents:
    """Encode what `path` holds. The folders directly inside it, if any, name the classes.

    A fitted `encoder` is only applied. An unfitted one, or one given by name, is copied and fitted.
    """
    source = Path(path)
    if not isinstance(encoder, Encoder):
        encoder = choose_encoder(source, None if encoder is None else os.fspath(encoder))
    own = copy.copy(encoder)
    is_fitted = hasattr(own, "n_features_out_")
    # How the training files were saved says nothing about these.
    if own.kind == "documents" and (is_fitted or encoding != "utf-8"):
        own.set_params(encoding=encoding)
    bags = own.transform(source) if is_fitted else own.fit_transform(source)

    files = list_files(source)
    used = of_kind(files, own.kind) if source.is_dir() else files
    labels = _folder_labels(used, bags.ids.tolist(), own.kind)
    notes = [f"Instances are {own.describe()}."]
    if own.learns:
        notes.append(f"The reduction was fitted {'earlier' if is_fitted else 'on these bags'}.")
    warnings = _ignored([name for name in files if name not in used], own.kind)
    if not is_fitted and all(name.count("/") > 1 for name in used):
        warnings += (
            f"The labels are the top folders, {quoted(dict.fromkeys(labels))}. If the folders "
            "inside those name the classes, give the folder that holds them.",
        )
    return Contents(
        bags,
        labels.astype(str) if labels.any() else None,
        own.kind,
        notes=tuple(notes),
        warnings=warnings,
        labels_from="the top folder that holds each file",
    )


def _folder_labels(files: dict[str, Path], ids: list[str], kind: Kind) -> NDArray[Any]:
    names = ids
    if kind == "proteins":  # a file holds many
        names = [name for name, path in files.items() for _ in read_fasta(path)]
    return np.array([name.partition("/")[0] if "/" in name else "" for name in names], object)


def _ignored(names: list[str], kind: Kind) -> tuple[str, ...]:
    """Name the files that were passed over, but for tables, which usually hold the labels."""
    others = [name for name in names if not name.lower().endswith((".csv", ".tsv", ".xlsx"))]
    if not others:
        return ()
    return (
        f"These files were ignored, as not {kind} ({', '.join(SUFFIXES[kind])}): {quoted(others)}.",
    )
