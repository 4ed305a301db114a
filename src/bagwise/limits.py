"""Refuse work that cannot fit in memory before starting it."""

import os

import psutil

LIMIT_VARIABLE = "BAGWISE_MEMORY_GB"


def memory_limit() -> float:
    """Return the bytes one job may ask for: BAGWISE_MEMORY_GB, or 80% of the machine's memory."""
    if setting := os.environ.get(LIMIT_VARIABLE):
        try:
            return float(setting) * 1e9
        except ValueError:
            raise ValueError(f"{LIMIT_VARIABLE} must be a number, not {setting!r}.") from None
    return 0.8 * float(psutil.virtual_memory().total)


def check_memory(n_bytes: float, what: str, advice: str = "") -> None:
    """Raise a ValueError if `what` would need more than `memory_limit`."""
    if n_bytes > (limit := memory_limit()):
        raise ValueError(
            f"{what} needs about {n_bytes / 1e9:,.1f} GB of memory, and the limit here is "
            f"{limit / 1e9:,.1f} GB ({LIMIT_VARIABLE} sets it). {advice}".strip()
        )
