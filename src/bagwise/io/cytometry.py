"""FCS files, as flow and mass cytometers write them: a row for each event."""

import re
import struct
import warnings
from pathlib import Path

import numpy as np
import polars as pl

from bagwise._runtime.messages import require_extra
from bagwise.limits import check_memory
from bagwise.tables.numbers import as_number
from bagwise.tables.remarks import Remarks
from bagwise.tables.table import Table

_METAL = re.compile(r"[A-Z][a-z]?\d{2,3}\)?D[id]$")  # as in Nd142Di
_MASS_COFACTOR, _FLOW_COFACTOR = 5.0, 150.0
# With these, a mass cytometer describes the shape of each event's pulse.
_PULSE_SHAPE = ("Center", "Offset", "Width", "Residual")
_SPILLOVER = ("spillover", "spill", "comp")  # the keywords of FCS 3.1, BD and FCS 3.0


def read_fcs(path: Path, remarks: Remarks) -> Table:
    """Read the events, on a linear scale. Columns are named for their markers, or else channels."""
    flowio = require_extra("flowio", "cytometry")
    check_memory(8 * path.stat().st_size, "Reading this file")
    try:
        with warnings.catch_warnings(action="ignore"):
            # Many instruments state the end of the data one byte too far.
            data = flowio.FlowData(str(path), ignore_offset_error=True)
        events = data.as_array().astype(np.float32)
    except (
        flowio.exceptions.FlowIOException,
        ValueError,
        LookupError,
        EOFError,
        struct.error,
    ) as e:
        raise ValueError(f"It is not a whole FCS file ({e}). Export it again.") from None
    if len(events) != data.event_count:
        raise ValueError(
            f"It should hold {data.event_count:,} events, but has {len(events):,}. Export it again."
        )
    if any(_mixes_channels(data.text.get(keyword, "")) for keyword in _SPILLOVER):
        remarks.warn(
            "The stored spillover matrix was not applied. Unless the values were saved "
            "compensated, each marker also holds light from other dyes. To remove it, export "
            "compensated files, both for training and for prediction."
        )
    channels, markers = data.pnn_labels, [marker.strip() for marker in data.pns_labels]
    is_mass = any(map(_METAL.search, channels))
    names = []
    for channel, marker in zip(channels, markers, strict=True):
        if is_mass and channel in _PULSE_SHAPE:
            names.append(f"origin_{channel}")
        else:
            is_clear = marker and marker != channel and channel.lower() != "time"
            names.append(f"{marker} ({channel})" if is_clear else channel)
    columns = [pl.Series(values) for values in np.ascontiguousarray(events.T)]
    return Table(columns, names, np.arange(len(events)) + 1, "event", is_typed=True)


def _mixes_channels(spillover: str) -> bool:
    """The keyword lists n, perhaps n names, then n rows. The identity matrix changes nothing."""
    size, *cells = spillover.split(",")
    n = int(size) if size.strip().isdecimal() else 0
    return n > 0 and sum(bool(as_number(cell.strip())) for cell in cells[-n * n :]) > n


def usual_cofactor(names: list[str]) -> float:
    """Return the number by which the field divides such channels before taking arcsinh."""
    is_mass = any(_METAL.search(name.removesuffix(")")) for name in names)
    return _MASS_COFACTOR if is_mass else _FLOW_COFACTOR
