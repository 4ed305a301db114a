"""Fits on the default threads and on one: python benchmarks/fit_speed.py [ESTIMATOR...]"""

import subprocess
import sys
from functools import partial

from threadpoolctl import threadpool_limits
from timing import bare_pass, best_times, in_fresh_process, marks, peak_gigabytes, planted_bags

import bagwise

SIZES = {"elephant": (200, 7, 230, 2, 5), "Text": (1100, 19, 300, 11, 4)}
ESTIMATORS = ("OpenSetClassifier", "BagClassifier", "PUClassifier", "MIENMetric")


def on_one_thread(job):
    with threadpool_limits(1):
        job()


def measure(name, n_bags, size, width, n_classes, repeats):
    bags, y = planted_bags([size] * n_bags, width, n_classes)
    model = getattr(bagwise, name)()
    fit = partial(model.fit, bags, marks(y) if model.task == "pu" else y)
    jobs = {"pass": partial(bare_pass, bags.instances, bags.instances), "fit": fit}
    alone = {f"{name} alone": partial(on_one_thread, job) for name, job in jobs.items()}
    times = best_times(jobs | alone, repeats)
    latency = best_times({"one": partial(model.predict, bags[:1])}, repeats=10)["one"]
    return (
        f"fit {times['fit']:.2f} s = {times['fit'] / times['pass']:.2f} passes, "
        f"{times['fit alone'] / times['fit']:.2f} times as fast as on one thread "
        f"(a pass: {times['pass alone'] / times['pass']:.2f}), "
        f"peak {peak_gigabytes():.2f} GB; one bag is predicted in {1000 * latency:.0f} ms"
    )


def main():
    for name in sys.argv[1:] or ESTIMATORS:
        for label, shape in SIZES.items():
            print(f"{name}, {label} size:", in_fresh_process(measure, name, *shape), flush=True)
    commands = {"help": ["-m", "bagwise", "--help"], "numpy": ["-c", "import numpy"]}
    run = partial(subprocess.run, check=True, capture_output=True)
    times = best_times({k: partial(run, [sys.executable, *c]) for k, c in commands.items()}, 5)
    print(f"bagwise --help: {times['help']:.2f} s; importing NumPy: {times['numpy']:.2f} s")


if __name__ == "__main__":
    main()
