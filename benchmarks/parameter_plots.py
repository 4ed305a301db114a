"""Draw the MILBLE paper's convergence curves and parameter heat map, for docs/results.md."""

from accuracy import CHECKPOINTS, load
from matplotlib.figure import Figure
from results_page import save

from bagwise import MILBLE, report
from bagwise.evaluation import PUProtocol, evaluate

COSTS = [0.1, 1, 10, 100]


def main():
    datasets = [load(task) for task in ("tiger:1", "corel_blobs:horses", "news_hockey:1")]
    protocol = PUProtocol(priors=(0.2,), estimate_prior=False)
    left, right = Figure((9, 3.4), layout="constrained").subplots(ncols=2)

    results = evaluate(MILBLE(), datasets, protocol, checkpoint=CHECKPOINTS)
    firsts = {data: results.records_of(data, "MILBLE")[0] for data in results.datasets}
    report.plot_convergence({name: r.outcome.objective_history for name, r in firsts.items()}, left)
    print("Rounds:", [len(r.outcome.objective_history) - 1 for r in results.records])

    grid = {"positive_cost": COSTS, "unlabelled_cost": COSTS}
    results = evaluate(MILBLE(), datasets[0], protocol, grid=grid, checkpoint=CHECKPOINTS)
    report.plot_parameter_grid(results.grid_scores("tiger", "MILBLE"), right)
    right.set_title("AUC on tiger", fontsize="medium")
    save(right, "results_milble_parameters")


if __name__ == "__main__":
    main()
