"""Choose a torch device, and let one piece of code work on its arrays or on NumPy's.

Such code moves its input with `to_device`, calls only what `namespace` offers for both kinds of
array, and returns through `to_host`. Outside `computing_on`, the moves do nothing.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bagwise._runtime.messages import require_extra, warn

Array = Any
"""A NumPy array or a torch tensor."""

_device: ContextVar[str | None] = ContextVar("device", default=None)


def find_device(device: str | None, *, is_fitted: bool = False) -> str:
    """Check `device`; None stands for the accelerator if there is one, and else the CPU.

    A fitted model may have come from another machine, so it makes do with what is here.
    """
    torch = require_extra("torch", "torch")
    if device is None:
        return str(torch.accelerator.current_accelerator(check_available=True) or "cpu")
    try:
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, ImportError, TypeError) as error:
        if is_fitted:
            warn(f"There is no device {device!r} here, so {find_device(None)} is used.")
            return find_device(None)
        reason = str(error).partition("\n")[0]
        raise ValueError(f"device={device!r} cannot be used here: {reason}") from error
    return str(device)


@contextmanager
def computing_on(device: str | None, *, is_fitted: bool = False) -> Iterator[None]:
    """Send the heavy work done inside to a torch device; None leaves things as they are.

    A fitted model may have come from another machine, so it makes do with NumPy.
    """
    found = None if device in (None, _device.get()) else _exact_device(str(device), is_fitted)
    if found is None:
        yield
        return
    torch = sys.modules["torch"]
    token = _device.set(found)
    try:
        with torch.autocast(torch.device(found).type, enabled=False), _full_float32(torch):
            yield
    except torch.OutOfMemoryError:
        raise MemoryError(
            f"The device {found!r} ran out of memory. Free some of it, or leave `device` out."
        ) from None
    finally:
        _device.reset(token)


@contextmanager
def _full_float32(torch: Any) -> Iterator[None]:
    """Suspend TF32 and bfloat16 products, which a program may have allowed for its own networks."""
    if multiplies_in_full_float32():
        yield
        return
    backends = []
    if hasattr(torch.backends, "fp32_precision"):
        backends = [torch.backends.cuda.matmul, torch.backends.mkldnn.matmul]
    settings, general = [each.fp32_precision for each in backends], "highest"
    with suppress(RuntimeError):  # torch declines to answer if the backends were set one by one
        general = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("highest")
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(general)
        for backend, setting in zip(backends, settings, strict=True):
            backend.fp32_precision = "none"  # which inherits, as it may have done before
            if backend.fp32_precision != setting:
                backend.fp32_precision = setting


def _exact_device(device: str, is_fitted: bool) -> str | None:
    try:
        if find_device(device).startswith("mps"):
            raise ValueError(
                "device='mps' has no float64 numbers, which exact distances need. "
                "Leave `device` out, to use the CPU."
            )
    except (ValueError, ImportError):
        if not is_fitted:
            raise
        warn(f"The device {device!r} cannot be used here, so the CPU is.")
        return None
    return device


def current_device() -> str | None:
    """Return the device that `computing_on` has set."""
    return _device.get()


def to_device(array: Array) -> Array:
    """Return the array on the current device."""
    if (device := _device.get()) is None or not isinstance(array, np.ndarray):
        return array
    return sys.modules["torch"].tensor(np.ascontiguousarray(array), device=device)


def to_host(array: Array) -> NDArray[Any]:
    """Return the array as NumPy's."""
    return array if isinstance(array, np.ndarray) else array.cpu().numpy()


def namespace(array: Array) -> Any:
    """Return the module, numpy or torch, whose functions take `array`."""
    return np if isinstance(array, np.ndarray) else sys.modules["torch"]


def like(values: Array, other: Array) -> Array:
    """Return `values` on the current device, in the type of `other`, which is there."""
    return namespace(other).asarray(to_device(values), dtype=other.dtype)


def multiplies_in_full_float32() -> bool:
    """Tell whether the user's program has left torch's float32 products all their digits."""
    try:
        return not _device.get() or sys.modules["torch"].get_float32_matmul_precision() == "highest"
    except RuntimeError:  # torch declines to answer once a backend's fp32_precision is lowered
        return False
