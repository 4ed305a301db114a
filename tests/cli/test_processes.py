"""What happens between processes: races, closed pipes, full disks and signals."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

import bagwise

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs signals and resource limits")

PROGRAM = [sys.executable, "-m", "bagwise"]


def make(name, count, classes):
    y = np.resize(list(classes), count)
    rng = np.random.default_rng(list(name.encode()))
    bags = [rng.normal(size=(3, 6)) + 4 * np.eye(6)["abcde".index(label)] for label in y]
    return bagwise.Bags(bags, ids=[f"{name}{i}" for i in range(count)]), y


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bagwise.save_model(bagwise.OpenSetClassifier().fit(*make("t", 60, "abc")), "m")
    bagwise.write_bags(*make("n", 40, "abc"), "new.csv")


def test_two_updates_at_once_are_both_learned():
    for label in "de":
        bagwise.write_bags(*make(label, 20, label), f"{label}.csv")
    runs = [subprocess.Popen([*PROGRAM, "update", "m", f"{c}.csv", "-o", "m"]) for c in "de"]
    assert [run.wait() for run in runs] == [0, 0]
    assert bagwise.load_model("m").classes_.tolist() == [*"abcde"]
    assert not list(Path().glob(".*"))


@pytest.mark.parametrize("command", [["predict", "m"], ["inspect"]])
def test_a_short_write_to_standard_output_is_an_error(command):
    import resource

    with open("out", "w") as out:
        done = subprocess.run(
            [*PROGRAM, *command, "new.csv"],
            stdout=out,
            stderr=subprocess.PIPE,
            env=os.environ | {"PYTHONUNBUFFERED": "1"},
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
        )
    assert (done.returncode, done.stderr.count(b"Error:")) == (1, 1)


def test_the_report_is_written_though_nobody_reads_the_table():
    reader, writer = os.pipe()
    os.close(reader)
    command = [*PROGRAM, "predict", "m", "new.csv", "--report", "r.html"]
    assert subprocess.run(command, stdout=writer, stderr=writer).returncode == 0
    assert "n39" in Path("r.html").read_text("utf-8")


def test_termination_leaves_the_old_file_and_no_draft():
    before = Path("m").read_bytes()
    script = """
import os, time
from bagwise._runtime.files import atomic_write
with atomic_write("m") as file:
    file.write(b"half")
    os.kill(os.getpid(), 15)
    time.sleep(60)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 143
    assert Path("m").read_bytes() == before
    assert not list(Path().glob(".*"))


@pytest.mark.parametrize("number", [signal.SIGTERM, 9])
def test_workers_end_with_their_parent(number):
    script = """
import os, time
from bagwise._runtime.workers import run_tasks
def task():
    os.write(1, b"%d" % os.getpid() + os.linesep.encode())  # one write, or the two lines can mix
    time.sleep(600)
list(run_tasks([task] * 2, 2))
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        workers = [psutil.Process(int(parent.stdout.readline())) for _ in range(2)]
        parent.send_signal(number)
    for _ in range(200):
        if not (alive := [w for w in workers if w.is_running() and w.status() != "zombie"]):
            break
        time.sleep(0.1)
    for worker in alive:
        worker.kill()
    assert not alive
