"""The page of ``evaluate --protocol screening``: recall curves, and the work saved."""

from os import PathLike

import numpy as np
from matplotlib.axes import Axes

from bagwise.report.axes import add_legend, new_axes, shortened
from bagwise.report.page import figure_uri, write_page
from bagwise.screening.simulation import N_KNOWN, Searches, describe, round_size, summary_table

_HEADINGS = {
    "read_to_find_95": "read to find 95%",
    "work_saved": "work saved",
    "read_at_stop": "read at the stop",
    "found_at_stop": "found at the stop",
    "stop_reached_95": "searches with 95% found at the stop",
}


def write_screening_report(path: str | PathLike[str], searches: Searches) -> None:
    """Write one self-contained page on simulated searches."""
    table = summary_table(searches)
    columns = {name: table[name].tolist() for name in ("data", "method", "records", "hits")}
    columns |= {
        title: np.rint(100 * table[name]).astype(int).tolist() for name, title in _HEADINGS.items()
    }
    write_page(
        path,
        "screening.html",
        title="Simulated searches",
        finding=describe(searches),
        names=[f"{name} (%)" if name in _HEADINGS.values() else name for name in columns],
        rows=list(zip(*columns.values(), strict=True)),
        figures=[
            figure_uri(_recall_curves(searches, d).figure) for d in dict.fromkeys(columns["data"])
        ],
        n_known=N_KNOWN,
        round_sizes=sorted({round_size(count) for count in columns["records"]}),
    )


def _recall_curves(searches: Searches, data: str) -> Axes:
    ax = new_axes(5, 3.4)
    own = {method: repeats for (name, method), repeats in searches.items() if name == data}
    handles = ax.plot([0, 100], [0, 100], color="grey", linestyle=":")
    for number, repeats in enumerate(own.values()):
        for search in repeats:
            found = 100 * np.append(0, np.cumsum(search.is_hit)) / search.is_hit.sum()
            read, stop = np.linspace(0, 100, len(found)), search.n_read_at_stop
            line = ax.plot(read, found, color=f"C{number}", linewidth=1.2, alpha=0.7)
            ax.plot(read[stop], found[stop], "o", color=f"C{number}")
        handles += line
    add_legend(ax, handles, ["random order", *own], loc="lower right")
    ax.set(xlabel="records read (%)", ylabel="hits found (%)")
    ax.set_title(shortened(data), parse_math=False)
    ax.spines[["top", "right"]].set_visible(False)
    return ax
