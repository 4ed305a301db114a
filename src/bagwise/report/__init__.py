"""Plots on matplotlib axes, and self-contained HTML pages."""

from bagwise.report.bag_page import write_report
from bagwise.report.evaluation_page import write_evaluation_report
from bagwise.report.evaluation_plots import (
    plot_class_bars,
    plot_confusion,
    plot_convergence,
    plot_critical_difference,
    plot_parameter_grid,
)
from bagwise.report.explanation_page import write_explanation
from bagwise.report.explanation_plots import plot_markers, plot_plane, plot_shares
from bagwise.report.next_step import NextStep
from bagwise.report.plots import plot_heat_map, plot_map, plot_scores
from bagwise.report.study_plots import plot_calibration, plot_precision_recall, plot_roc
from bagwise.report.target_plots import plot_kaplan_meier, plot_predicted

__all__ = [
    "NextStep",
    "plot_calibration",
    "plot_class_bars",
    "plot_confusion",
    "plot_convergence",
    "plot_critical_difference",
    "plot_heat_map",
    "plot_kaplan_meier",
    "plot_map",
    "plot_markers",
    "plot_parameter_grid",
    "plot_plane",
    "plot_precision_recall",
    "plot_predicted",
    "plot_roc",
    "plot_scores",
    "plot_shares",
    "write_evaluation_report",
    "write_explanation",
    "write_report",
]
