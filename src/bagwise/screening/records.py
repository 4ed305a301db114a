"""What a reader calls a batch's bags, and what identifies each one whatever its name."""

from collections import Counter

import numpy as np

from bagwise._arrays.fingerprints import fingerprint_bags
from bagwise._arrays.types import Columns
from bagwise.bags import Bags
from bagwise.encoders.documents import title_of
from bagwise.encoders.originals import content_key, originals_of, texts_of

_NOUNS = {"photographs": "photograph", "proteins": "protein", "documents": "record"}


def noun_of(bags: Bags) -> str:
    """Return the word for one of these bags: a record, a photograph, a slide or a protein."""
    usual = "slide" if {"x", "y"} <= bags.origins.keys() else "record"
    return _NOUNS.get(getattr(bags.encoder, "kind", ""), usual)


def titles_of(bags: Bags) -> list[str] | None:
    """Return each document's first line, or None if these are not documents."""
    return (texts := texts_of(bags)) and list(map(title_of, texts))


def references(bags: Bags, records: Columns) -> Columns:
    """Return the ``title`` and ``doi`` of documents, as far as known. See `Contents.records`."""
    known = {name: records[name] for name in ("title", "doi") if any(records.get(name, ()))}
    if "title" not in known and (titles := titles_of(bags)):
        return {"title": np.array(titles, object)} | known
    return known


def content_keys(bags: Bags) -> list[str]:
    """Return a key for each bag, under which a decision survives renaming and reordering.

    It is a hash of the photograph or text, or else of the features. Copies are numbered.
    """
    if originals := originals_of(bags):
        hashes = list(map(content_key, originals))
    else:
        blocks = [fingerprint_bags(block.instances, block.offsets) for block in bags.blocks()]
        hashes = [f"{number:016x}" for number in np.concatenate(blocks).tolist()]
    seen: Counter[str] = Counter()
    keys = []
    for each in hashes:
        keys.append(f"{each}-{seen[each]}" if seen[each] else each)
        seen[each] += 1
    return keys
