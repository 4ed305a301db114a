"""In a folder that a pathology tool wrote, tell the features from what lies beside them."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from bagwise.io.feature_file import SUFFIXES
from bagwise.tables.remarks import Remarks, quoted

TABLE_SUFFIXES = (".fcs", ".csv", ".tsv", ".parquet", ".jsonl")

# What the files in a folder of this name are. The names are CLAM's, TRIDENT's and torchmil's.
_FOLDER = re.compile(
    r"(?P<format>(h5|pt|npy)_files)|(?P<features>(slide_)?feat(ure)?s(_.*)?)"
    r"|(?P<coords>coords|patches)|(?P<labels>labels)|(?P<other>(inst|instance|patch|slice|frame)_labels)"
)
_MAGNIFICATION = re.compile(r"[\d.]+x(_|$)")
_COORDS_ENDING = re.compile(r"\.index$")  # slideflow's NAME.index.npz


@dataclass
class Layout:
    """Each bag's file of features, by id, and the files that describe it, by their role."""

    root: Path
    features: dict[str, Path]
    companions: dict[tuple[str, str], list[Path]] = field(default_factory=dict)

    def companion(self, role: str, file: Path) -> Path | None:
        """Return the nearest file of "coords" or "labels" that is named like `file`."""
        named = self.companions.get((role, file.stem), ())
        return max(named, key=lambda other: len(os.path.commonpath([file, other])), default=None)


def find_bag_files(path: Path) -> list[Path]:
    """List the arrays at or under `path`, or else its tables, if those are most of its files."""
    if not path.is_dir():
        return [path] if path.is_file() and path.suffix.lower() in (*SUFFIXES, ".fcs") else []
    files = sorted(files_under(path))
    if any(file.suffix.lower() in SUFFIXES for file in files):
        return [f for f in files if f.suffix.lower() in SUFFIXES or f.name.endswith(".index.npz")]
    if events := [file for file in files if file.suffix.lower() == ".fcs"]:
        return events
    tables = [file for file in files if file.suffix.lower() in TABLE_SUFFIXES]
    return tables if 2 * len(tables) > len(files) else []


def files_under(folder: Path, parents: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Unlike ``rglob``, follow links to folders, and skip hidden files such as macOS's."""
    if (real := folder.resolve()) in parents:
        return
    for entry in folder.iterdir():
        if entry.name.startswith(".") or entry.name == "lost+found":
            continue
        yield from files_under(entry, (*parents, real)) if entry.is_dir() else [entry]


def lay_out(source: Path, files: list[Path], remarks: Remarks) -> Layout:
    """Give each file its role, and each bag one file."""
    root = source if source.is_dir() else source.parent
    features, companions = [], defaultdict(list)
    for file in files:
        role = "coords" if _COORDS_ENDING.search(file.stem) else _role(file.relative_to(root))
        if role in ("coords", "labels", "other"):
            companions[role, _COORDS_ENDING.sub("", file.stem).removesuffix("_patches")].append(
                file
            )
        else:
            features.append(file)
    if not features:
        features, companions = [file for file in files if file.suffix != ".npz"], defaultdict(list)
    _refuse_several_sets(root, features)
    shared = Path(os.path.commonpath([file.parent for file in features]))
    if companions and shared != root:
        remarks.note(f"Features are in the folder {shared.relative_to(root).as_posix()}.")
        root = shared
    return Layout(root, _one_file_per_id(root, features, remarks), companions)


def _role(relative: Path) -> str | None:
    """The innermost folder that has a known name decides."""
    known = [found for name in relative.parts[:-1] if (found := _FOLDER.fullmatch(name))]
    return known[-1].lastgroup if known else None


def _refuse_several_sets(root: Path, files: list[Path]) -> None:
    """Folders such as features_uni and features_conch hold the same slides twice."""
    folders = defaultdict(set)
    for file in files:
        if file.parent != root and _role(Path(file.parent.name, file.name)) == "features":
            # TRIDENT has a folder such as 20x_256px_0px_overlap for each magnification.
            job = file.parent.parent
            job = job.parent if _MAGNIFICATION.match(job.name) and job != root else job
            folders[job, file.stem].add(file.parent.relative_to(root).as_posix())
    sets = {folder for own in folders.values() if len(own) > 1 for folder in own}
    if sets:
        raise ValueError(
            f"It holds several sets of features for the same bags: {quoted(sorted(sets))}. "
            "Give one of those folders."
        )


def _one_file_per_id(root: Path, files: list[Path], remarks: Remarks) -> dict[str, Path]:
    """An id is a file's path, less its suffix and any folder that only names the format."""
    chosen: dict[str, Path] = {}
    copies, sorted_by_format = [], defaultdict(list)
    for file in sorted(files, key=lambda f: (*SUFFIXES, *TABLE_SUFFIXES).index(f.suffix.lower())):
        *folders, name = file.relative_to(root).with_suffix("").parts
        kept = [folder for folder in folders if _role(Path(folder, name)) != "format"]
        is_first = chosen.setdefault("/".join([*kept, name]), file) == file
        if kept != folders:
            sorted_by_format[is_first].append(file)
        elif not is_first:
            copies.append(file.name)
    if sorted_by_format[False]:  # CLAM writes every slide twice, and its .h5 has coordinates
        remarks.note("Of the copies of a bag in h5_files and pt_files, one was read.")
        complete = {file.parent.parent for file in sorted_by_format[True] if file.suffix == ".h5"}
        late = [
            f for f in sorted_by_format[True] if f.suffix != ".h5" and f.parent.parent in complete
        ]
        remarks.warn_about_each("Left out, because it is not in h5_files", [f.stem for f in late])
        chosen = {id_: file for id_, file in chosen.items() if file not in late}
    remarks.warn_about_each("Left out, because the same bag is there in another format", copies)
    return dict(sorted(chosen.items()))
