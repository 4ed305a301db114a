import subprocess
import sys

import numpy as np
import pytest

from bagwise import limits
from bagwise._runtime.messages import BagwiseWarning
from bagwise.pairwise import bag_distances

UNDER_A_CAP = """
import resource, numpy, psutil
from bagwise.pairwise import bag_distances
cap = psutil.Process().memory_info().{used} + 300_000_000
resource.setrlimit(resource.{kind}, (cap, cap))
{job}
"""


@pytest.mark.parametrize(
    ("listing", "files"),
    [
        ("0::/jobs/mine", {"jobs/mine/memory.max": "max", "jobs/memory.max": "500000000"}),
        ("1:cpu:/\n4:memory:/unmounted", {"memory/memory.limit_in_bytes": "500000000\n"}),
    ],
)
def test_a_cgroup_caps_even_a_higher_setting(tmp_path, monkeypatch, listing, files):
    for name, text in {"own": listing, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(limits, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(limits, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setenv("BAGWISE_MEMORY_GB", "100")
    limits.check_memory(3.9e8, "This")
    with pytest.raises(ValueError, match=r"limit here is 0.4 GB \(a cgroup or ulimit"):
        limits.check_memory(4.1e8, "This")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces these caps")
@pytest.mark.parametrize(("kind", "used"), [("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")])
def test_a_job_past_ulimit_is_refused(kind, used):
    job = "bag_distances(numpy.zeros((8000, 1, 1)))"
    script = UNDER_A_CAP.format(kind=kind, used=used, job=job)
    errors = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert "needs about 0.5 GB of memory, and the limit here is 0.1 GB" in errors


@pytest.mark.filterwarnings("error")
def test_hours_of_work_are_announced_before_they_start(monkeypatch):
    monkeypatch.setattr(limits, "n_threads", lambda: 2)
    bag_distances(np.zeros((2, 100, 1)))
    with pytest.raises(BagwiseWarning, match=r"roughly 7 hours"):
        bag_distances(np.zeros((2, 5_000_000, 1), np.float32))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces these caps")
def test_a_table_of_short_numbers_past_ulimit_is_refused_not_aborted(tmp_path):
    rows = ["bag,label," + ",".join(f"f{at}" for at in range(100))] + ["a,b" + ",0" * 100] * 50_000
    (tmp_path / "t.csv").write_text("\n".join(rows))
    job = f"read_bags({str(tmp_path / 't.csv')!r})"
    script = "from bagwise import read_bags" + UNDER_A_CAP.format(
        kind="RLIMIT_AS", used="vms", job=job
    )
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=60
    )
    assert "Reading this table needs about 0.1 GB" in done.stderr
