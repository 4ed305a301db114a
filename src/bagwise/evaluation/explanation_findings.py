"""What an explanation amounts to, in words."""

from typing import TYPE_CHECKING

import numpy as np

from bagwise._runtime.messages import BagwiseWarning
from bagwise.cohort.population import Population
from bagwise.cohort.significance import LEVEL
from bagwise.evaluation.findings import beside_chance
from bagwise.evaluation.wording import capitalised, in_words, number, pvalue, with_interval
from bagwise.tasks.scoring.base import Key

if TYPE_CHECKING:
    from bagwise.evaluation.explanation import Check, Explanation

_MOST_CLASSES_NAMED, _N_DOUBTS_NAMED = 3, 3
# For classes, a lead of a half in probability. The others are passed by about one bag in a hundred.
_FIRM_DOUBT = {"closed": 0.5, "regression": 3.3, "survival": 2.6}
_DOUBT_MEANINGS = {
    "closed": "the held-out probability of the likeliest other class, less that of the label",
    "regression": "the held-out error, as a multiple of the error expected for such a bag",
    "survival": "how far the time is from what the held-out risk implies (the deviance residual)",
}


class ShortageWarning(BagwiseWarning):
    """There are too few bags or groups for a significant p-value."""


def summary(found: "Explanation") -> str:
    """Give all the findings, one on a line."""
    texts = [signal(found), *cautions(found), *populations(found), *gaps(found)]
    texts += [doubts(found), design(found)]
    return "\n".join(filter(None, texts))


def signal(found: "Explanation") -> str:
    """Say whether the instances follow the labels, and how well a model predicts those."""
    study, p = found.study, f"permutation p = {pvalue(found.pvalue)}"
    suspects = [check.confounder.name for check in found.confounders if explains_all(check)]
    if found.lowest_pvalue > LEVEL:
        return shortage(found)  # a model's figure would pass for a finding
    if found.pvalue > LEVEL:
        where = " within a site" if found.bags.sites is not None else ""
        where += " beyond the covariates" if found.bags.covariates else ""
        verdict = f"No signal was found{where}: shuffled labels often do as well ({p})."
    elif suspects:
        verdict = f"The instances follow the labels ({p}), but {in_words(suspects)} may explain it."
    else:
        verdict = f"There is a signal: the instances follow the labels ({p})."
    measure = study.scoring.signal
    if np.isnan(study.values[Key(measure)]):
        return verdict
    return f"{verdict} On held-out bags, a model reaches {beside_chance(study, measure)}."


def shortage(found: "Explanation") -> str:
    """Say why no p-value can be significant, and how many bags or groups would be needed."""
    unit = "bags" if found.bags.groups is None else "groups"
    needed = f"5 {unit} with different labels"
    if found.task == "closed":
        needed = f"4 {unit} in each of two classes, or 6 groups that each hold both"
    alike = ["site"] * (found.bags.sites is not None) + ["covariates"] * bool(found.bags.covariates)
    text = (
        f"These data cannot show a signal: no p-value can be below {pvalue(found.lowest_pvalue)}. "
        f"One below {LEVEL} needs at least {needed}."
    )
    if alike:
        text += f" A bag counts only if one with another label has the same {in_words(alike)}."
    return text


def gaps(found: "Explanation") -> list[str]:
    """Say what was not searched or checked."""
    bags, texts = found.bags, []
    if found.rare_classes:
        texts.append(
            f"No population was sought for {in_words(repr(str(c)) for c in found.rare_classes)}: "
            f"a class needs at least 3 {'bags' if bags.groups is None else 'groups'} for that."
        )
    checked = {check.confounder.name for check in found.confounders} - {"the bag size"}
    if found.pvalue <= LEVEL and bags.sites is None and not bags.covariates and not checked:
        texts.append("No site or batch was checked, so a batch effect is not ruled out.")
    return texts


def explains_all(check: "Check") -> bool:
    """Tell whether no signal is left within the levels of something that predicts the label."""
    return check.pvalue > LEVEL


def cautions(found: "Explanation") -> list[str]:
    """Name each confounder that predicts the label, with what is left when it is allowed for."""
    return [_caution(check) for check in found.confounders if check.confounder.predicts]


def populations(found: "Explanation") -> list[str]:
    """Describe each population in a line."""
    if not found.populations:
        return ["No population was found."]
    if not (best := found.populations[0]).is_significant:
        spread = " The signal may be spread thinly over many." if found.pvalue <= LEVEL else ""
        return [
            f"No population of instances is significant.{spread} The nearest, which may well be "
            f"chance, has {best.describe_features()} (corrected p = {pvalue(best.pvalue)})."
        ]
    if fails := [c for c in found.confounders if explains_all(c) and c.population_pvalues]:
        return [
            f"No population is significant within one {fails[0].confounder.level_name}, so trust "
            f"none of the {len(found.populations)} in the table."
        ]
    return [f"Population {each.number}: {population(found, each)}" for each in found.populations]


def population(found: "Explanation", own: Population) -> str:
    """Say what marks a population, where it is common, and how far to believe that."""
    name = (lambda label: repr(str(label))) if found.task == "closed" else str
    shares = [f"{percent(share)} in {name(each)}" for each, share in own.share_by_class.items()]
    if len(shares) > _MOST_CLASSES_NAMED:
        others = own.shares[~found.classes[own.outcome]].mean()
        shares = [f"{percent(own.share_by_class[own.outcome])} in {name(own.outcome)}"]
        shares.append(f"{percent(others)} elsewhere")
    texts = [
        f"{own.describe_features()}. It goes with {name(own.outcome)} (corrected p = "
        f"{pvalue(own.pvalue)}): its mean share of a bag is {in_words(shares)}."
    ]
    texts += [
        f"Of its {own.n_instances:,} instances, {match.purity:.0%} have {match.column} "
        f"{match.value!r}."
        for match in own.matches[:2]
    ]
    for check in found.confounders:
        if check.population_pvalues:
            within = check.population_pvalues[own.number - 1]
            level = f"within one {check.confounder.level_name} (p = {pvalue(within)})"
            fails = f"It is not significant {level}, so {check.confounder.name} may explain it."
            texts.append(fails if within > LEVEL else f"It also holds {level}.")
    return " ".join(texts)


def doubts(found: "Explanation") -> str:
    """Name the bags whose labels are most firmly contradicted."""
    if found.pvalue > LEVEL:
        return "Without a signal, the model cannot tell which labels are doubtful."
    count = int(np.sum(found.doubts > _FIRM_DOUBT[found.task]))
    if not count:
        return "Held-out models contradict no label firmly."
    worst = found.bags.ids[np.argsort(-found.doubts, kind="stable")[: min(count, _N_DOUBTS_NAMED)]]
    return (
        f"Held-out models firmly contradict {count:,} of the {len(found.bags):,} labels. Check "
        f"{in_words(map(repr, worst.tolist()))} first; a bag can also be rightly labelled and odd."
    )


def doubt_meaning(found: "Explanation") -> str:
    """Define a bag's doubt."""
    return (
        f"The doubt is {_DOUBT_MEANINGS[found.task]}. Above {_FIRM_DOUBT[found.task]} it is firm."
    )


def design(found: "Explanation") -> str:
    """Say how the labels were shuffled, and what was searched."""
    bags, ways = found.bags, []
    if bags.groups is not None:
        ways.append(f"keeping each of the {len(set(bags.groups)):,} groups together")
    if bags.sites is not None:
        ways.append(f"only within each of the {len(set(bags.sites)):,} sites")
    if bags.covariates:
        ways.append(f"allowing for {in_words(map(repr, bags.covariates))}")
    which = f"{len(bags):,} bags"
    if found.n_bags_tested < len(bags):
        which = f"a sample of {found.n_bags_tested:,} of the {which}"
    independent = " Each bag counts as independent." if bags.groups is None else ""
    floor = f", so no p-value is below {pvalue(1 / (1 + found.n_permutations))}"
    floor = "" if found.lowest_pvalue > LEVEL else floor  # the first line gives a higher one
    return (
        f"The labels of {which} were shuffled {found.n_permutations:,} times"
        f"{', ' + in_words(ways) if ways else ''}{floor}.{independent} The populations' p-values "
        f"are corrected for a search of {found.n_candidates:,} candidates."
    )


def percent(share: float) -> str:
    """Write a share with two significant digits."""
    return f"{100 * share:.0f}%" if share >= 0.1 else f"{100 * share:.2g}%"


def _caution(check: "Check") -> str:
    fact, within, held_out = check.confounder, check.within_levels, check.levels_held_out
    assert within is not None
    key, level = Key(within.scoring.signal), fact.level_name
    heading = within.scoring.measures[key.measure].heading
    text = (
        f"Caution: {fact.name} alone predicts the label, with {heading} "
        f"{with_interval(fact.alone)}, where chance gives {number(fact.chance)}."
    )
    if np.isnan(within.values[key]):
        return (
            f"{text} No {level} has more than one label, so these data cannot tell its effect from "
            "that of the label."
        )
    text += f" Within one {level}, the model has {with_interval(within.figures[key])}."
    if held_out is not None and np.isfinite(held_out.values[key]):
        text += (
            f" On a {level} that it has not seen, it has {with_interval(held_out.figures[key])}."
        )
    if check.is_allowed_for:
        return f"{text} The p-values allow for it."
    text += f" With labels shuffled only within one {level}, p = {pvalue(check.pvalue)}."
    if explains_all(check):
        return f"{text} {capitalised(fact.name)} may thus explain all that was found."
    return text
