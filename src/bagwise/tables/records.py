"""What describes a bibliographic record, whether it comes from an export or from a table."""

import hashlib
import re

from bagwise.tables import column_names
from bagwise.tables.label_text import is_missing_mark

# The names of the columns that hold each field.
RECORD_FIELDS = {
    "title": column_names.TITLE,
    "doi": ("doi", "di"),
    "authors": ("authors", "author", "au"),
    "year": ("year", "publicationyear", "pubyear", "py"),
    "journal": ("journal", "sourcetitle", "publicationtitle", "journalbook", "so"),
}
RECORD_IDS = (
    *("ut", "utuniquewosid", "eid", "pmid", "recordid", "referenceid", "refid", "key"),
    *("accessionnumber", "doi"),
)

_DENIAL = re.compile(r"no|not|none|na|n|missing|unavailable|without")
# A text of only these words and a denial says that there is no text.
_FILLER = re.compile(
    r"an?|the|this|there|is|was|ha(s|ve)|been|does|for|so|abstract|summary|title|preview|available"
    r"|provided|found|given|present|required|article|content|document|entry|item|paper|publication"
    r"|record|reference"
)
_NOTICE = re.compile(r"(©|\(c\)|copyright|please use).*")
_LONGEST_PLACEHOLDER = 200


def without_placeholder(text: str) -> str:
    """Return the text, or "" if it only says that there is none: ``[No abstract available]``."""
    if len(text := text.strip()) > _LONGEST_PLACEHOLDER:
        return text
    words = re.findall(r"[^\W_]+", _NOTICE.sub("", text.casefold()))
    rest = [word for word in words if not _FILLER.fullmatch(word)]
    is_denial = bool(rest) and all(map(_DENIAL.fullmatch, rest))
    is_empty = column_names.name_key(text) in ("", "abstract")
    return "" if is_denial or is_empty or is_missing_mark(text) else text


def bare_doi(text: str) -> str:
    """Find a DOI in a link or a field. DOIs ignore letter case, so it comes back in lower case."""
    found = re.search(r"\b10\.\d+/[^\s{}]+", text.replace("\\", ""))
    return found[0].lower() if found else ""


def content_id(*texts: str) -> str:
    """Name a record by its words, so that sorting the file or adding to it changes no id."""
    words = column_names.name_key(" ".join(texts))
    return "r" + hashlib.sha256(words.encode()).hexdigest()[:10]
