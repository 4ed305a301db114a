"""Keep each input's features on disk, so that a rerun only encodes what is new."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from bagwise._runtime.files import atomic_write
from bagwise._runtime.messages import warn

CACHE_VARIABLE = "BAGWISE_CACHE"


class Extract(NamedTuple):
    """One input's instances before any fitted step, and the box or span of each."""

    instances: NDArray[Any]
    places: NDArray[np.int64]


def cache_folder() -> Path:
    """Return BAGWISE_CACHE, or else ``bagwise`` in the user's cache folder."""
    home = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(os.environ.get(CACHE_VARIABLE) or Path(home, "bagwise")).expanduser()


@dataclass(frozen=True)
class FeatureCache:
    """One file per input in `folder`, named by a digest of the input's content."""

    folder: Path

    def get(self, digest: str) -> Extract | None:
        """Return what was stored, or None if it is absent or damaged."""
        try:
            with (self.folder / f"{digest}.npz").open("rb") as file, np.load(file) as arrays:
                return Extract(arrays["instances"], arrays["places"])
        except (OSError, ValueError, KeyError, EOFError, BadZipFile):
            return None

    def put(self, digest: str, extract: Extract) -> None:
        """Store `extract`. A full or read-only disk costs only the cache."""
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with atomic_write(self.folder / f"{digest}.npz") as file:
                np.savez(file, instances=extract.instances, places=extract.places)
        except (OSError, ValueError):
            warn(
                f"Features cannot be cached in {self.folder.parent}, so a rerun will encode "
                f"everything again. Set {CACHE_VARIABLE} to a folder that can be written to."
            )
