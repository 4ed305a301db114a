"""The texts and files from which bags were encoded, for as long as those bags are in memory."""

import hashlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from bagwise.bags import Bags
from bagwise.encoders.documents import read_document

Original = Path | str
"""A photograph's or document's file, the text of a table's row, or a protein's sequence."""

_KEY_DIGITS = 16
_DIGEST_DIGITS = 10


def remember_originals(bags: Bags, inputs: Sequence[Any]) -> None:
    """Keep the inputs on the bags' own encoder, unless they are pictures in memory."""
    if all(isinstance(each, Original) for each in inputs):
        originals = [each.absolute() if isinstance(each, Path) else each for each in inputs]
        bags.encoder._originals = dict(zip(_lookup_keys(bags), originals, strict=True))


def originals_of(bags: Bags) -> list[Original] | None:
    """Return what each bag was encoded from, or None unless that is known for all of them."""
    known = getattr(bags.encoder, "_originals", None)
    if not known or bags.encoder._origin_names[-1] not in bags.origins:
        return None
    found = [known.get(key) for key in _lookup_keys(bags)]
    return None if None in found else found


def texts_of(bags: Bags) -> list[str] | None:
    """Return each bag's whole text, or None if these are not documents whose text is known."""
    if getattr(bags.encoder, "kind", None) != "documents" or not (found := originals_of(bags)):
        return None
    return [text_of(each, bags.encoder.encoding) for each in found]


def text_of(document: Original, encoding: str | None) -> str:
    """Return a document's text, reading it if it is a file."""
    return document if isinstance(document, str) else read_document(document, encoding)


def content_key(original: Original) -> str:
    """Name an input by its content alone. Letter case and spacing of a text do not count."""
    if isinstance(original, str):
        content = " ".join(original.casefold().split()).encode(errors="replace")
        return hashlib.sha256(content).hexdigest()[:_KEY_DIGITS]
    with original.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:_KEY_DIGITS]


def digest_of(bag_id: str, original: Original) -> str:
    """Return a short digest of a bag's name together with its content."""
    named = f"{bag_id}\n{content_key(original)}".encode(errors="replace")
    return hashlib.sha256(named).hexdigest()[:_DIGEST_DIGITS]


def with_digests(bags: Bags) -> Bags:
    """Put the `digest_of` each bag into the provenance, if the originals are known.

    A model stores these digests, by which a page tells its training files from newer ones that
    have the same names.
    """
    if not (originals := originals_of(bags)):
        return bags
    digests = " ".join(map(digest_of, bags.ids.tolist(), originals))
    return bags.replace(provenance=bags.provenance | {"original_marks": digests})


def _lookup_keys(bags: Bags) -> Iterable[tuple[str, int]]:
    """An id alone could be that of a merged bag, or of a bag from another file."""
    ends = bags.origins[bags.encoder._origin_names[-1]][bags.offsets[1:] - 1]
    return zip(bags.ids.tolist(), ends.tolist(), strict=True)
