"""How often reading finds a group or a leak that is there, and one that is not.

    python benchmarks/guesses.py FOLDER

FOLDER holds .npz files of bags. Each is read as it is, then with columns of random ties beside it.
If it has groups, it is also read with those under a name that says nothing.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from bagwise.reading.groups import with_groups
from bagwise.reading.leaks import without_leaks
from bagwise.reading.read import read_contents
from bagwise.tables.options import ReadOptions
from bagwise.tables.remarks import Remarks
from bagwise.tables.schema import Schema

DRAWS = 5


def is_taken(contents, values):
    """Whether a column of these values becomes the group."""
    with_column = replace(contents, bag_columns={"extra": values.astype(str)}, schema=Schema())
    options = ReadOptions(ignore_columns=["id_prefix"])
    return with_groups(with_column, options, Remarks()).bags.groups is not None


def random_columns(n_bags, rng):
    for _ in range(DRAWS):
        for size in (2, 4, 10):
            yield np.char.add("x", (rng.permutation(n_bags) // size).astype(str))
        yield rng.normal(60, 12, n_bags).round().astype(int)  # like an age


def main(folder):
    rng = np.random.default_rng(0)
    paths = sorted(folder.glob("*.npz"))
    n_false = n_columns = 0
    found, in_ids, with_leak = {}, [], {}
    for path in paths:
        contents = read_contents(path, task="auto")
        if any("`group_column`" in text for text in contents.warnings):
            in_ids.append(path.stem)
        groups, width = contents.bags.groups, contents.bags.n_features
        names = contents.bags.feature_names or [f"f{n}" for n in range(width)]
        bare = replace(contents, bags=contents.bags.replace(groups=None, feature_names=names))
        if groups is not None and path.stem not in in_ids:
            found[path.stem] = is_taken(bare, groups)
        taken = [is_taken(bare, values) for values in random_columns(len(bare.bags), rng)]
        n_false, n_columns = n_false + sum(taken), n_columns + len(taken)
        without_leaks(bare, ReadOptions(), remarks := Remarks())
        if told := [*remarks.warnings, *(text for text in contents.warnings if "feature" in text)]:
            with_leak[path.stem] = told[0]
    print(f"Random columns taken as the group: {n_false} of {n_columns}, in {len(paths)} sets")
    print(f"Sets in whose ids or columns groups were guessed or suggested: {in_ids}")
    print(f"True groups found under another name: {found}")
    print(f"Sets with a feature left out or named: {len(with_leak)}")
    for name, text in with_leak.items():
        print(f"  {name}: {text}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
