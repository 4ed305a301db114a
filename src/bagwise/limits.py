"""Before work starts, refuse it if it cannot fit in memory, and say so if it will take hours."""

import math
import os
from contextlib import suppress
from pathlib import Path

import psutil

from bagwise._runtime.devices import current_device
from bagwise._runtime.messages import warn
from bagwise._runtime.threads import n_threads

LIMIT_VARIABLE = "BAGWISE_MEMORY_GB"

_USABLE_SHARE = 0.8
_OWN_CGROUPS, _CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_RESERVED_PER_CORE = 4.5e8
_NEVER_CAPPED = 1e7  # bytes; smaller requests are too many to look up the caps for each
_OPERATIONS_PER_CORE_HOUR = 3600 * 4e10


class TooLargeError(ValueError):
    """The input may be sound, but it does not fit in memory."""


def memory_limit() -> float:
    """Return the bytes that one job may ask for.

    That is BAGWISE_MEMORY_GB, or else 80% of the machine's memory; but at most 80% of what a
    container, a batch scheduler or ``ulimit`` allows.
    """
    return min(_chosen_limit(), _USABLE_SHARE * min(_cgroup_cap(), _room_under_ulimit()))


def check_memory(n_bytes: float, what: str, advice: str = "") -> None:
    """Raise a ValueError if `what` would need more than `memory_limit`."""
    chosen = _chosen_limit()
    if n_bytes > (limit := chosen if n_bytes < _NEVER_CAPPED else memory_limit()):
        cause = (
            f"{LIMIT_VARIABLE} sets it"
            if limit == chosen
            else "a cgroup or ulimit caps it, as in a container or a cluster job"
        )
        raise TooLargeError(
            f"{what} needs about {n_bytes / 1e9:,.1f} GB of memory, and the limit here is "
            f"{limit / 1e9:,.1f} GB ({cause}). {advice}".strip()
        )


def announce_duration(n_operations: float, what: str, advice: str = "") -> None:
    """Warn if this many additions and multiplications will keep the cores busy for an hour."""
    core_hours = n_operations / _OPERATIONS_PER_CORE_HOUR
    if core_hours >= 1 and not current_device() and core_hours >= (cores := n_threads()):
        hours = round(core_hours / cores)
        duration = "an hour" if hours == 1 else f"{hours:,} hours"
        warn(f"{what} will take roughly {duration} on this machine. {advice}".strip())


def _chosen_limit() -> float:
    if setting := os.environ.get(LIMIT_VARIABLE):
        try:
            return float(setting) * 1e9
        except ValueError:
            raise ValueError(
                f"{LIMIT_VARIABLE} must be a number of gigabytes, not {setting!r}."
            ) from None
    return _USABLE_SHARE * float(psutil.virtual_memory().total)


def _cgroup_cap() -> float:
    """Return the lowest cap on this process's control group and those above it, in v1 or v2."""
    caps = [math.inf]
    for line in _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else []:
        _, controllers, path = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            own = Path(path.lstrip("/"))
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            for group in (own, *own.parents):
                with suppress(OSError, ValueError):  # not mounted here, or "max"
                    caps.append(int((_CGROUP_ROOT / controllers / group / name).read_text()))
    return min(caps)


def _room_under_ulimit() -> float:
    """These caps count address space, much of which the libraries have taken already."""
    if not psutil.LINUX:
        return math.inf
    process = psutil.Process()
    used = process.memory_info()
    kinds = {psutil.RLIMIT_AS: used.vms, psutil.RLIMIT_DATA: used.data}
    caps = [(process.rlimit(kind)[0], taken) for kind, taken in kinds.items()]
    room = min((max(cap - taken, 0) for cap, taken in caps if cap >= 0), default=math.inf)
    # Threads reserve more for their stacks and heaps, and polars hangs or aborts without it.
    return max(room / 4, room - _RESERVED_PER_CORE * (os.cpu_count() or 1))
