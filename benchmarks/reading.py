"""How long `read_bags` takes on a CSV, against a bare `polars.read_csv` and against its size.

python benchmarks/reading.py [--megabytes 100]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from timing import best_times

from bagwise import read_bags

BAG_SIZE = 20
BYTES_PER_VALUE = 9.5


def write_table(path: Path, megabytes: float, n_features: int, shuffled: bool = False) -> None:
    rng = np.random.default_rng(0)
    n_rows = int(megabytes * 1e6 / (BYTES_PER_VALUE * n_features + 16))
    bag = (rng.permutation(n_rows) if shuffled else np.arange(n_rows)) // BAG_SIZE
    table = pl.DataFrame(rng.standard_normal((n_rows, n_features), np.float32), orient="row")
    ids = pl.Series(bag).cast(pl.String)
    table = table.select(pl.all(), bag="bag" + ids, label="class" + ids.str.tail(1))
    table.write_csv(path, float_precision=6)


def measure(path: Path, name: str) -> float:
    ours, bare = best_times(
        {"ours": lambda: read_bags(path), "bare": lambda: pl.read_csv(path)}, 3
    ).values()
    size = path.stat().st_size / 1e6
    print(f"{name:<32}{size:>6.0f} MB{ours:>8.2f} s{bare:>8.2f} s{ours / bare:>7.2f}")
    return ours


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=float, default=100)
    megabytes = parser.parse_args().megabytes
    print(f"{'':<41}{'read_bags':>10}{'polars':>10}{'ratio':>7}")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "bags.csv"
        for n_features, shuffled in [(10, False), (1024, False), (200, True), (200, False)]:
            write_table(path, megabytes, n_features, shuffled)
            small = measure(path, f"{n_features} features" + ", rows shuffled" * shuffled)
        write_table(path, 10 * megabytes, 200)
        large = best_times({"ours": lambda: read_bags(path)}, 2)["ours"]
    print(f"Ten times the size took {large / small:.1f} times as long.")


if __name__ == "__main__":
    main()
