"""Fits at Text size in passes, their memory, and latency: python benchmarks/fit_speed.py"""

import subprocess
import sys
from functools import partial

from threadpoolctl import threadpool_limits
from timing import bare_pass, best_times, in_fresh_process, peak_gigabytes, planted_bags

import bagwise


def measure(name):
    bags, y = planted_bags([19] * 1100, 300, n_classes=11)
    model = getattr(bagwise, name)()
    with threadpool_limits(1):
        jobs = {"pass": partial(bare_pass, bags.instances, bags.instances)}
        times = best_times(jobs | {"fit": partial(model.fit, bags, y)}, repeats=2)
        latency = best_times({"one": partial(model.predict, bags[:1])}, repeats=10)["one"]
    return (
        f"{name}: fit {times['fit']:.1f} s = {times['fit'] / times['pass']:.2f} passes, "
        f"peak {peak_gigabytes():.2f} GB; one bag is predicted in {1000 * latency:.0f} ms"
    )


def main():
    for name in sys.argv[1:] or ("MIENMetric", "OpenSetClassifier", "BagClassifier"):
        print(in_fresh_process(measure, name), flush=True)
    commands = {"help": ["-m", "bagwise", "--help"], "numpy": ["-c", "import numpy"]}
    run = partial(subprocess.run, check=True, capture_output=True)
    times = best_times({k: partial(run, [sys.executable, *c]) for k, c in commands.items()}, 5)
    print(f"bagwise --help: {times['help']:.2f} s; importing NumPy: {times['numpy']:.2f} s")


if __name__ == "__main__":
    main()
