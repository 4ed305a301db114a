"""``bagwise demo``."""

from pathlib import Path
from typing import Annotated, Any

import typer

from bagwise.cli.data_options import DataOptions
from bagwise.cli.next_step import find_step, update_step
from bagwise.cli.output import check_outputs, show

KNOWN_DIGITS = (0, 1, 2)
HIDDEN_DIGITS = (4, 6)
# With five digits as filler, there are enough pictures for none to be in two bags.
FILLER_DIGITS = (3, 5, 7, 8, 9)
SEARCHED_DIGITS = (0, 1, 2, 3)
_ABOUT = (
    "The data are scikit-learn's handwritten digits. Each record is a few pictures with one label: "
    "2 or 3 show its own digit, among 2 to 4 fillers. The model is never told which."
)


def demo(
    report: Annotated[Path, typer.Option(metavar="PAGE", help="Where to write the page.")] = Path(
        "bagwise-demo.html"
    ),
) -> None:
    """Try bagwise on handwritten digits. It takes a few seconds, and needs no network."""
    folder = report.with_name(f"{report.stem}-files")
    check_outputs(report)
    folder.mkdir(exist_ok=True)
    show("A bag is a handful of pictures with one label: 2-3 show its digit, and 2-4 are filler.")
    show("Training and test bags share no picture.\n")
    batches = [_recognise_novel_classes(folder), _learn_from_positives(folder)]
    from bagwise.report.bag_page import write_batches

    write_batches(report, "The bagwise demo", _ABOUT, batches)
    show(f"\nOpen {report} to see the digits behind each answer.")
    show(f"The data and the model are in {folder}, for the commands that the page offers.")


def _recognise_novel_classes(folder: Path) -> dict[str, Any]:
    import numpy as np

    from bagwise import MIENMetric, OpenSetClassifier, discover_classes, save_model, write_bags
    from bagwise.datasets import make_digit_bags
    from bagwise.report.bag_page import describe_batch
    from bagwise.tasks.predictions import discovery_table

    train, y = make_digit_bags(60, KNOWN_DIGITS, background=FILLER_DIGITS, half="first")
    digits = KNOWN_DIGITS + HIDDEN_DIGITS
    test, truth = make_digit_bags(125, digits, background=FILLER_DIGITS, half="second")
    train = train.replace(ids=[f"train-{i}-{name}" for i, name in enumerate(y)])
    unseen = ~np.isin(truth, y)
    show("1. Novel classes: learn the digits 0-2, then meet 4 and 6 too, and call them novel.")
    show(f"   {'':18}  right answers  novel bags caught  known bags called novel")
    default = OpenSetClassifier().fit(train, y)
    answers = {
        "--method mien": MIENMetric().fit(train, y).predict(test),
        "the default": default.predict(test),
        "  with --adapt": default.adapt(test).transduction_,
    }
    for name, predicted in answers.items():
        flagged = predicted == default.novel_label_
        right = np.where(unseen, flagged, predicted == truth).mean()
        caught, mistaken = flagged[unseen].mean(), flagged[~unseen].mean()
        show(f"   {name:18}  {right:13.1%}  {caught:17.0%}  {mistaken:23.0%}")
    show("   With --adapt, the model first learns from the new bags, without their labels.")
    show("   mien, and milble below, are published methods, shown for comparison.")
    found = discover_classes(default, test)
    for group_number in range(len(found.groups)):
        names, counts = np.unique(truth[found.labels == group_number], return_counts=True)
        show(
            f"   Discovered a group of {counts.sum()} bags; {counts.max()} of them are truly "
            f"{names[counts.argmax()]}."
        )
    model_file, data = folder / "digits.bagwise", folder / "new.npz"
    save_model(default, model_file)
    write_bags(test, None, data)
    step = update_step(model_file, data, DataOptions({}, {}), remove_shift=False)
    table = discovery_table(default, test, found)
    shown: dict[str, Any] = {"table": table, "discovery": found, "next_step": step}
    return describe_batch(found.adapted or default, test, training_data=train, **shown) | {
        "title": "1. Novel classes",
        "about": "The model learned the digits 0 to 2. These new bags also hold two other digits.",
    }


def _learn_from_positives(folder: Path) -> dict[str, Any]:
    import numpy as np
    from sklearn.metrics import balanced_accuracy_score, roc_auc_score

    from bagwise import MILBLE, PUClassifier, write_bags
    from bagwise.cli.find import describe_search
    from bagwise.datasets import make_digit_bags
    from bagwise.io.contents import Contents
    from bagwise.pu.ranking import rank_unlabelled
    from bagwise.report.bag_page import describe_batch

    train, y = make_digit_bags(160, SEARCHED_DIGITS, half="first")
    test, truth = make_digit_bags(160, SEARCHED_DIGITS, half="second")
    marks = (y == "three") & (np.cumsum(y == "three") <= 15)
    prior = np.mean(y[~marks] == "three")
    show(
        f"\n2. Find more like these: {marks.sum()} bags are labelled as threes. Of the other "
        f"{np.sum(~marks)}, {prior:.0%} are threes too."
    )
    show(f"   {'':18}       AUC  balanced accuracy  estimated share of threes")
    for name, model in {"--method milble": MILBLE(), "the default": PUClassifier()}.items():
        decision = model.fit(train, marks).decision_function(test)
        auc = roc_auc_score(truth == "three", decision)
        accuracy = balanced_accuracy_score(truth == "three", decision > 0)
        show(f"   {name:18}  {auc:8.3f}  {accuracy:17.0%}  {model.prior_:25.0%}")
    show("   AUC is the chance that a three ranks above another bag. Balanced accuracy is the mean")
    show("   share of right answers among the threes and among the rest.")
    ranking = rank_unlabelled(train, marks, label="three")
    data, labels = folder / "search.npz", np.where(marks, "three", "")
    write_bags(train, labels, data)
    again = {"output": folder / "ranked.csv", "report": folder / "ranked.html"}
    contents = Contents(train, labels, "bag file")
    step = find_step(data, DataOptions({}, {}), contents, "three", None, **again)
    finding = describe_search(ranking, train)
    shown: dict[str, Any] = {"table": ranking.table, "finding": finding, "next_step": step}
    return describe_batch(ranking.model, train[ranking.positions], **shown) | {
        "title": "2. Find more like these",
        "about": f"{marks.sum()} bags are labelled as threes, and no other bag has a label.",
    }
