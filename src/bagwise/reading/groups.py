"""Find the patients, or the like, that no column's name gives away.

Each unused column and each part of the ids is a candidate. It becomes the group if the bags that
it ties together are more alike than their labels explain.
"""

import re
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bagwise._arrays.types import Codes, Positions
from bagwise.bags import Bags
from bagwise.io.contents import Contents
from bagwise.io.npz import FORMAT as BAG_FILE
from bagwise.reading.id_parts import id_part, is_start, tying_parts
from bagwise.reading.likeness import BagMeans, Likeness, Outcome, is_unordered, likeness
from bagwise.reading.named_groups import in_barcodes
from bagwise.tables import column_names
from bagwise.tables.column_names import FEW_VALUES, is_person_id, name_key, side_of
from bagwise.tables.grouping import fill_groups
from bagwise.tables.label_text import spelled_alike
from bagwise.tables.numbers import has_fractions, is_whole
from bagwise.tables.options import ID_PREFIX, NEAR_COPIES, ReadOptions
from bagwise.tables.remarks import Remarks
from bagwise.tables.schema import NAMED, RECALLED
from bagwise.tables.table import Texts

# Needless groups cost little, and missed ones inflate every score.
_MIN_SHARE, _MIN_Z, _MAX_PVALUE = 0.05, 3.5, 0.005
# Bags whose features show nothing may still be one patient's, if they share their labels.
_MIN_LABEL_SHARE, _MAX_LABEL_PVALUE, _MIN_LABEL_TIES, _LARGEST_LABEL_TIE = 0.6, 0.05, 10, 3
_MOST_TESTED, _MOST_READ_FROM_FILES, _MOST_OF_A_TIE = 600, 120, 20
_VALUES_IN_A_BAND = 6
_MOST_CODED_FEATURES = 3
_MAY_BE_VISITS = ("group", "groups")
_BY_TEST = (
    "guessed, as the bags that it ties are more alike than their labels explain",
    "guessed, as the bags that it ties share their labels",
)
_WORD = re.compile(r"[^\W\d_]+|\d+")
_KIND_OF_LABEL = re.compile(
    r"(type|grade|stage|class|label|diagnosis|histology|outcome|category)(s|id|name|code|\d+)?$"
)
# Bags that share one of our own answers are alike by construction.
_OUR_ANSWERS = re.compile(r"prediction|candidate|nearest_class|similar_\d+|(n_)?possible_classes")


@dataclass(frozen=True)
class _Candidate:
    """A column, or a part of the ids, and each bag's value in it ("" if none).

    The `name` of a part is the rule that finds it, by which a model finds it in new ids.
    """

    name: str
    values: Texts
    is_id_part: bool = False


_Taken = tuple[_Candidate, str]  # with the reason


def with_groups(contents: Contents, options: ReadOptions, remarks: Remarks) -> Contents:
    """Make sure that a patient's bags share a group, however the data says so."""
    wants_id_part = options.group_column == ID_PREFIX
    if options.group_column is not None and not wants_id_part:
        return contents
    bags, coded = contents.bags, _coded_features(contents, options)
    groups, taken = _find_groups(contents, coded, options, remarks)
    if not taken or groups is None or (len(set(groups)) == len(bags) and not options.merge_groups):
        if wants_id_part:
            raise ValueError(f"`group_column` is {ID_PREFIX}, but no part of the ids ties bags.")
        return contents
    chosen, reason = taken[-1]
    # A bag file has an array for groups, and what was written must come back.
    is_guess_from_ids = chosen.is_id_part and reason in _BY_TEST and not wants_id_part
    if is_guess_from_ids and contents.format == BAG_FILE:
        remarks.warn(
            f"The file has no groups, but bags that share {_describe(chosen, bags.ids)} are alike. "
            f"If that names a patient or batch, give `group_column` {ID_PREFIX}."
        )
        return contents
    if used := [each.name for each, _ in taken if each.name in coded and not each.is_id_part]:
        for name in used:
            contents.schema.reassign(name, "unused", "its numbers name groups of bags")
        contents = replace(contents, bags=_without_features(bags, used))
    return _grouped(contents, groups, chosen, reason, remarks)


def _find_groups(
    contents: Contents, coded: dict[str, Texts], options: ReadOptions, remarks: Remarks
) -> tuple[Texts | None, list[_Taken]]:
    """Test the unused columns, the `coded` features and the parts of the ids."""
    bags = contents.bags
    is_scored = contents.y is not None or options.model is None
    candidates = [
        _Candidate(name, spelled_alike(cells))
        for name, cells in (contents.unused_columns | coded).items()
        if is_scored and options.group_column is None and _may_name_groups(name, cells, contents)
    ]
    tester = _Tester(contents, list(coded))
    has_ties = (
        _n_groups(bags.groups, len(bags)) < len(bags) and contents.group_column != NEAR_COPIES
    )
    is_off = any(n == ID_PREFIX or is_person_id(str(n)) for n in options.ignore_columns)
    vague = [
        _Candidate(each.name, bags.groups)
        for each in contents.schema.assignments
        if (each.role, each.reason) == ("group", NAMED) and name_key(each.name) in _MAY_BE_VISITS
        if has_ties and bags.groups is not None
    ]
    reads_ids = not (is_off or contents.records or (has_ties and not vague))
    known = _known_id_part(bags.ids, options) if reads_ids else None
    found = tying_parts(bags.ids) if reads_ids and is_scored and not known else {}
    parts = [_Candidate(rule, values, is_id_part=True) for rule, values in found.items()]
    groups, taken = tester.search(known, vague + candidates + parts, None if vague else bags.groups)
    # Visits cut across the patients that the data shows, and then those take their place.
    if vague and not _are_finer_and_across(groups, bags.groups):
        groups, taken = tester.search(None, candidates, bags.groups)
    for each in tester.doubtful:
        if not any(each is named for named in vague) and not (each.is_id_part and taken):
            remarks.warn(
                f"Bags that share {_describe(each, bags.ids)} are alike. It has few values or "
                "follows the label, so it was not taken as the group. If it names animals or "
                "people, give a column of them as `group_column`; if places, as `site_column`."
            )
    return groups, taken


def joined_groups(ties: Texts, groups: Texts | None, ids: Texts) -> Texts:
    """Return groups that cut neither `ties` nor the earlier `groups`."""
    if groups is None:
        return fill_groups(ties, ids)
    from bagwise._splitting.folds import number_families  # slow to import

    ties = np.where(ties == "", groups, ties)
    families = number_families(ties, groups)
    return ties[np.unique(families, return_index=True)[1][families]]


def _n_groups(groups: Texts | None, n_bags: int) -> int:
    return n_bags if groups is None else len(set(groups.tolist()))


def _are_finer_and_across(groups: Texts | None, others: Texts | None) -> bool:
    if groups is None or others is None:
        return False
    return len(set(others)) < len(set(groups)) < len(set(zip(groups, others, strict=True)))


def _coded_features(contents: Contents, options: ReadOptions) -> dict[str, Texts]:
    """Where each bag is one row, a patient's number has passed for a feature. Unlike a count or an
    age, it repeats without order: the bags of one value say nothing of those of the next."""
    bags, names = contents.bags, contents.bags.feature_names
    if not names or bags.n_instances > len(bags) or bags.is_lazy or options.model is not None:
        return {}
    top, kept = bags.instances[:200], options.feature_columns(names)
    whole = np.flatnonzero((top == np.floor(top)).all(axis=0)).tolist()
    if len(whole) > min(_MOST_CODED_FEATURES, len(names) // 2):
        return {}  # whole numbers are what this data measures
    found, measured = {}, np.delete(bags.instances, whole, axis=1) if whole else top
    for at in sorted(set(whole) - kept):
        values = bags.instances[:, at]
        sizes = np.unique(values, return_counts=True)[1]
        # A measurement has a few common values and many rare ones.
        is_even = np.median(sizes) > 1 and sizes.max() <= 4 * np.median(sizes)
        is_code = is_even and len(sizes) >= 2 * FEW_VALUES and is_whole(values)
        if is_code and is_unordered(measured, values):
            found[names[at]] = values.astype(np.int64).astype(str)
    return found


def _without_features(bags: Bags, names: list[str]) -> Bags:
    if not names:
        return bags
    return bags.take_features(
        [at for at, n in enumerate(bags.feature_names or ()) if n not in names]
    )


def _may_name_groups(name: str, cells: Texts, contents: Contents) -> bool:
    key = name_key(name)
    if _OUR_ANSWERS.fullmatch(name) and "prediction" in contents.unused_columns:
        return False
    if contents.records and not column_names.is_bookkeeping(name):
        return False  # papers of one journal or year are alike, and yet independent
    is_other = key in column_names.SITE + column_names.SPLIT or _KIND_OF_LABEL.search(key)
    return not is_other and not has_fractions(np.unique(cells))


def _known_id_part(ids: Texts, options: ReadOptions) -> _Taken | None:
    """Return the patients in TCGA barcodes, or in the part of the ids that the model knows."""
    if (patients := in_barcodes(ids, 0)) is not None:
        return _Candidate("TCGA patient", patients, True), "TCGA's rule"
    for rule in options.recalled.get("id_part", ()):
        if (values := id_part(ids, rule)).any():
            return _Candidate(rule, values, is_id_part=True), RECALLED
    return None


class _Tester:
    """Puts candidates to the test. Where there are groups already, one bag stands for each."""

    def __init__(self, contents: Contents, left_out: list[str]) -> None:
        self.bags = _without_features(contents.bags, left_out)
        self.doubtful: list[_Candidate] = []  # their bags are alike, but hardly as a patient's
        self.has_people = any(map(is_person_id, contents.schema.names("group")))
        self.is_in_files = self.bags.is_lazy and self.bags.sparse is None
        self.y, self.task = contents.y, contents.task
        self.means = BagMeans(self.bags)
        self.turns = np.random.default_rng(0).permutation(len(self.bags))

    @cached_property
    def outcome(self) -> Outcome:
        return Outcome.of(self.y, len(self.bags), self.task)

    def search(
        self, known: _Taken | None, candidates: list[_Candidate], groups: Texts | None
    ) -> tuple[Texts | None, list[_Taken]]:
        """Return the groups, and what made them. Slides may tie into blocks, and those further."""
        taken = [known] if known else []
        groups = joined_groups(known[0].values, groups, self.bags.ids) if known else groups
        while found := [(result, c) for c in candidates if (result := self.test(c, groups))]:
            (_, reason), best = max(found, key=lambda each: (each[0][0], not each[1].is_id_part))
            groups = joined_groups(best.values, groups, self.bags.ids)
            candidates = [candidate for _, candidate in found if candidate is not best]
            taken.append((best, reason))
        return groups, taken

    def test(self, candidate: _Candidate, groups: Texts | None) -> tuple[float, str] | None:
        """Return the strength of the evidence and what it is, or None if there is too little."""
        values = candidate.values
        units = np.arange(len(values))
        if groups is not None:
            _, units, unit_of = np.unique(groups, return_index=True, return_inverse=True)
            if np.mean(values == values[units][unit_of]) < 0.9:
                return None  # it cuts across the groups, as a visit does
        units = units[values[units] != ""]
        names, ties, sizes = np.unique(values[units], return_inverse=True, return_counts=True)
        if np.count_nonzero(sizes > 1) < 3 or self._names_sites(values[units], units):
            return None
        follows_label = self._is_pure(ties, units)
        n_classes = len(np.unique(self.outcome.strata[units]))
        words = map(_WORD.findall, names[:_MOST_TESTED].tolist())
        n_names = len({tuple(word for word in own if not side_of(word)) for own in words})
        if follows_label and n_names < min(2 * n_classes, _MOST_TESTED):
            return None
        bands = _bands(names)[ties] if not candidate.is_id_part else np.zeros_like(ties)
        is_tied = sizes[ties] > 1
        units, ties, bands = units[is_tied], ties[is_tied], bands[is_tied]
        has_few = len(names) <= FEW_VALUES or 3 * sizes.max() > sizes.sum()
        # Ids start with the patient. A later part names a visit, a stain or a subclass.
        is_later_part = candidate.is_id_part and not is_start(candidate.name)
        if has_few and (is_later_part or self.is_in_files):
            return None
        found = self._of_features(units, ties, bands)
        are_alike = found.share >= _MIN_SHARE and found.z >= _MIN_Z and found.pvalue <= _MAX_PVALUE
        joins_people = self.has_people and groups is not None and len(set(groups)) < len(groups)
        if are_alike and (has_few or (follows_label and joins_people)):
            self.doubtful.append(candidate)
            return None
        if are_alike:
            return found.share, _BY_TEST[0]
        largest = np.sqrt(sizes.sum()) if candidate.is_id_part else _LARGEST_LABEL_TIE
        if has_few or is_later_part or self.has_people or n_names < _MIN_LABEL_TIES:
            return None
        if sizes.mean() > largest or 4 * len(units) < sizes.sum():
            return None  # ties are too large for patients, or most bags stand alone
        found = self._of_labels(units, ties, bands)
        if found.share >= _MIN_LABEL_SHARE and found.pvalue <= _MAX_LABEL_PVALUE:
            return found.share - 1, _BY_TEST[1]
        return None

    def _names_sites(self, values: Texts, units: Positions) -> bool:
        if (sites := self.bags.sites) is None or len(set(sites)) < 2:
            return False
        return len(set(zip(values, sites[units], strict=True))) == len(set(sites[units]))

    def _is_pure(self, ties: Codes, units: Positions) -> bool:
        """Whether nearly every tie lies within one class."""
        if self.outcome.amounts is not None or not self.outcome.is_known.any():
            return False
        strata, firsts = self.outcome.strata[units], np.unique(ties, return_index=True)[1]
        return bool(np.mean(strata == strata[firsts][ties]) >= 0.95)

    def _of_features(self, units: Positions, ties: Codes, bands: Codes) -> Likeness:
        kept = self._sample(
            units, ties, _MOST_READ_FROM_FILES if self.is_in_files else _MOST_TESTED
        )
        units, outcome = units[kept], self.outcome
        strata = outcome.strata[units] * (bands.max() + 1) + bands[kept]
        trend = None if outcome.amounts is None else outcome.amounts[units]
        return likeness(self.means[units], ties[kept], strata, trend)

    def _of_labels(self, units: Positions, ties: Codes, bands: Codes) -> Likeness:
        kept = np.flatnonzero(self.outcome.is_known[units])
        kept = kept[self._sample(units[kept], ties[kept], _MOST_TESTED)]
        if len(kept) - len(np.unique(ties[kept])) < FEW_VALUES:
            return Likeness(0.0, 0.0, 1.0)
        return likeness(self.outcome.as_points(units[kept]), ties[kept], bands[kept])

    def _sample(self, units: Positions, ties: Codes, most: int) -> Positions:
        """Choose whole ties at random, and alike for each candidate, so that few bags are read."""
        first_turn = np.full(ties.max(initial=0) + 1, len(self.turns))
        np.minimum.at(first_turn, ties, self.turns[units])
        order = np.lexsort((self.turns[units], first_turn[ties]))
        place = np.arange(len(order)) - np.searchsorted(
            first_turn[ties][order], first_turn[ties][order]
        )
        return order[place < min(_MOST_OF_A_TIE, most // 20)][:most]


def _bands(names: Texts) -> Codes:
    """Band numbers by size, since bags of one age are alike, but no more than those of the next."""
    if not np.char.isdecimal(names).all():
        return np.zeros(len(names), np.int64)
    ranks = np.argsort(np.argsort(names.astype(float)))
    return ranks * max(1, len(names) // _VALUES_IN_A_BAND) // len(names)


def _describe(candidate: _Candidate, ids: Texts) -> str:
    if not candidate.is_id_part:
        return f"column {candidate.name!r}"
    at = int(np.argmax(candidate.values != ""))
    return f"a part of each id ({str(candidate.values[at])!r} of {str(ids[at])!r})"


def _grouped(
    contents: Contents, groups: Texts, chosen: _Candidate, reason: str, remarks: Remarks
) -> Contents:
    """Give the bags these groups, and record the coarsest of the candidates that made them."""
    bags, schema, what = contents.bags, contents.schema, _describe(chosen, contents.bags.ids)
    for name in schema.names("group"):
        schema.reassign(name, "unused", "its groups lie within those that were taken")
    schema.options.pop("group_column", None)
    if chosen.is_id_part:
        schema.describe_source("group", what, reason)
        schema.options["id_part"] = [chosen.name]
    else:
        schema.reassign(chosen.name, "group", reason)
        schema.remember("group_column", chosen.name)
    name = ID_PREFIX if chosen.is_id_part else chosen.name
    (remarks.note if reason == RECALLED else remarks.warn)(
        f"Took {what} as the group: it ties the {len(bags):,} bags into {len(set(groups)):,} "
        "groups, as patients would. A group is never split between training and testing. "
        f"`group_column` chooses another, and `ignore_columns` {name!r} turns this off."
    )
    return replace(contents, bags=bags.replace(groups=groups), group_column=name)
