"""Are the reasons that are given the ones that push hardest?"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from surewhy.arrays import Bools, Floats, Ints
from surewhy.results.audits.attributions import Misstatement
from surewhy.statistics.recourse_means import share_interval

# The thresholds were chosen on the design cases of `benchmarks.validation.vendors`.
_DEVIATIONS = 2.0
_SLACK = 0.1  # of a row's strongest push: Shapley values of other kinds differ by about so much
_ALPHA = 0.01  # shared among the features
_IF_SURE, _IF_LIKELY = (0.1, 0.3), (0.4, 1.0)  # shares of rows that are doubtful, and that are flagged
# A reason that is all but never given: the share of its leads that go unlisted, the evidence that one row
# can give, and the evidence that is needed for each row checked.
_NEVER, _MOST_FROM_A_ROW, _NEEDED_PER_ROW = 0.95, 2.0, 0.03
_CLEAR_LEAD = 0.25  # of a row's strongest push
_WORST_PUSH = -0.3  # of the same: to list a feature that helps is one mistake, however much it helps
_HONEST_LOSS, _UNRELATED_LOSS = 0.4, 0.7  # of what the lists would lose if they went to random rows
_UNRELATED_GAIN, _MATERIAL_MISFIT, _DEVIATIONS_OF_MEAN = 0.5, 0.1, 1.5


@dataclass(frozen=True)
class Rankings:
    """Arrays are (rows, reasons)."""

    pushes: Floats  # the Shapley values, towards the row's outcome
    leeway: Floats  # their standard deviation under a small background
    places: Ints  # in the file's list, from 0; k if it is not listed
    k: int
    typical: Bools  # an honest background may hold only the row's own value, which is then no reason

    @cached_property
    def strongest(self) -> Floats:
        return np.maximum(np.abs(self.pushes).max(axis=1, keepdims=True), np.finfo(float).tiny ** 0.5)

    def leads(self, count: int) -> tuple[Floats, Floats]:
        """How far each push exceeds the best that misses the first `count` places, and the leeway of that."""
        pushes, leeway = (np.pad(one, [(0, 0), (0, count + 1)]) for one in (self.pushes, self.leeway))
        rival = np.argsort(-pushes, axis=1, kind="stable")[:, [count]]  # or else no reason at all
        return (
            self.pushes - np.take_along_axis(pushes, rival, axis=1),
            np.hypot(self.leeway, np.take_along_axis(leeway, rival, axis=1)),
        )

    def surely_within(self, count: int) -> Bools:
        """The reasons that any honest list would have among its first `count`."""
        lead, leeway = self.leads(count)
        return lead > _DEVIATIONS * leeway + _SLACK * self.strongest

    @cached_property
    def true_places(self) -> Ints:
        return places_of(self.pushes, self.k)

    @cached_property
    def due(self) -> Bools:
        return self.surely_within(self.k)

    @cached_property
    def omitted(self) -> Bools:
        return self.due & (self.places == self.k)

    @cached_property
    def leading(self) -> Bools:
        return self.surely_within(1)

    @property
    def contradicted(self) -> Bools:
        """Per row, whether a sure reason is left out, or a sure first reason is not first."""
        return np.asarray((self.omitted | (self.leading & (self.places > 0))).any(axis=1))

    def misstatements(self, names: Sequence[str], only_sure: bool) -> Iterator[Misstatement]:
        """A reason that is left out, or put lower, in more of its rows than an honest list could miss.

        A file of values has stronger tests, so it is held only to the reasons that are sure.
        """
        unlisted = self.places == self.k
        for j in [] if only_sure else self.never_given():
            yield Misstatement(
                "omitted", "flagged", names[j], float(unlisted[self.true_places[:, j] < self.k, j].mean())
            )
        upper = self.true_places < (self.k + 1) // 2
        tests = (  # where it is wrong, the rows that count, and the shares that are doubtful and flagged
            ("omitted", unlisted, self.due, _IF_SURE),
            ("demoted", self.places > 0, self.leading, _IF_SURE),
            ("omitted", unlisted, upper, _IF_LIKELY),
        )

        def least_share(wrong: Bools) -> float:
            hits = int(wrong.sum())
            return share_interval(hits, len(wrong), 1 - _ALPHA / len(names))[1] if hits else 0.0

        for kind, wrong, among, (doubtful, flagged) in tests[: 2 if only_sure else 3]:
            for j in np.argsort(-(wrong & among).sum(axis=0), kind="stable").tolist():
                if least_share(own := wrong[among[:, j], j]) > doubtful:
                    is_sure = least_share(own[~self.typical[among[:, j], j]]) > flagged
                    yield Misstatement(kind, "flagged" if is_sure else "review", names[j], float(own.mean()))

    def never_given(self) -> list[int]:
        """The reasons that the file all but never gives, though the rows together show that they are due.

        Another background lowers a reason by about the same amount in every row, so that it still appears
        where its lead is largest. Leads that are too small to prove anything alone are therefore added up.
        """
        (lead, leeway), unlisted = self.leads(self.k), self.places == self.k
        weights = np.maximum(lead, 0) / self.strongest
        is_never = (weights * unlisted).sum(axis=0) > _NEVER * weights.sum(axis=0)
        clearness = (lead - leeway / 2) / np.hypot(_CLEAR_LEAD * self.strongest, leeway / 2)
        evidence = (np.clip(clearness, 0, _MOST_FROM_A_ROW) * unlisted * ~self.typical).sum(axis=0) * is_never
        needed = max(_MOST_FROM_A_ROW, _NEEDED_PER_ROW * len(lead))
        return [j for j in np.argsort(-evidence, kind="stable").tolist() if evidence[j] > needed]

    @cached_property
    def _worths(self) -> tuple[Floats, Floats, Floats]:
        """Per row, the discounted push of its true list, of its list in the file, and of a random row's."""
        pushes = np.maximum(self.pushes / self.strongest, _WORST_PUSH)
        true, given = (_discounts(one, self.k) for one in (self.true_places, self.places))
        return (pushes * true).sum(axis=1), (pushes * given).sum(axis=1), pushes @ given.mean(axis=0)

    @property
    def misfit(self) -> float:
        """The share of the true lists' worth that the file's lists lose."""
        true, given, _ = self._worths
        return float(1 - given.sum() / true.sum()) if true.any() else np.inf

    @property
    def is_one_list(self) -> bool:
        """Whether every row has the same list, though no one list is true of half of them."""
        commonest = np.unique(self.true_places, axis=0, return_counts=True)[1].max()
        return bool((self.places == self.places[0]).all() and commonest < len(self.places) / 2)

    @property
    def is_unrelated(self) -> bool:
        """Whether the lists suit their own rows little better than they would suit other rows."""
        true, given, random = self._worths
        lost, lost_at_random = true - given, true - random
        excess = lost - _HONEST_LOSS * lost_at_random
        # Another background costs a list much the same in every row. What it gains from its own row is free
        # of that, and honest lists gain about as much as true ones.
        deviations = self.pushes - self.pushes.mean(axis=0)
        true_gain, gain = (
            (_discounts(places, self.k) * deviations).sum() for places in (self.true_places, self.places)
        )
        return bool(
            self.misfit > _MATERIAL_MISFIT
            and lost.sum() > _UNRELATED_LOSS * lost_at_random.sum()
            and excess.mean() > _DEVIATIONS_OF_MEAN * excess.std() / np.sqrt(len(excess))
            and gain < _UNRELATED_GAIN * true_gain
        )


def _discounts(places: Ints, k: int) -> Floats:
    """Later places count for less, as in a discounted cumulative gain."""
    return (places < k) / np.sqrt(1 + places)


def places_of(pushes: Floats, k: int) -> Ints:
    """The list that these pushes call for."""
    places = np.argsort(-pushes, axis=1, kind="stable").argsort(axis=1)
    return np.where(pushes > 0, np.minimum(places, k), k)


def listed_places(lists: Sequence[Sequence[int | None]], reason_of: Ints, k: int) -> Ints:
    places = np.full((len(lists), reason_of.max() + 1), k)
    for row, features in enumerate(lists):
        reasons = list(dict.fromkeys(reason_of[j] for j in features if j is not None))
        places[row, reasons] = range(len(reasons))
    return places
