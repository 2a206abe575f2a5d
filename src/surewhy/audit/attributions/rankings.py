"""Are the reasons that are given the ones that push hardest?"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from surewhy.arrays import Bools, Floats, Ints
from surewhy.results.audits.attributions import Misstatement
from surewhy.statistics.recourse_means import share_interval

_DEVIATIONS, _DEVIATIONS_OF_MEAN = 2.0, 3.0
_SLACK = 0.1  # of a row's strongest push: Shapley values of other kinds differ by about so much
_ALPHA = 0.01  # shared among the features
_IF_SURE, _IF_LIKELY = (0.1, 0.3), (0.4, 0.45)
_UNRELATED, _HONEST = 0.35, 0.7  # of what the true lists gain from being given to their own rows


@dataclass(frozen=True)
class Rankings:
    """Arrays are (rows, reasons)."""

    pushes: Floats  # the Shapley values, towards the row's outcome
    leeway: Floats  # their standard deviation under a small background
    places: Ints  # in the file's list, from 0; k if it is not listed
    k: int
    typical: (
        Bools  # the row has the median value, so a vendor who compares with the median row sees no reason
    )

    def surely_within(self, count: int) -> Bools:
        """The reasons that any honest list would have among its first `count`."""
        pushes, leeway = (np.pad(one, [(0, 0), (0, count + 1)]) for one in (self.pushes, self.leeway))
        rival = np.argsort(-pushes, axis=1, kind="stable")[:, [count]]  # or else no reason at all
        lead = self.pushes - np.take_along_axis(pushes, rival, axis=1)
        margin = _DEVIATIONS * np.hypot(self.leeway, np.take_along_axis(leeway, rival, axis=1))
        return lead > margin + _SLACK * np.abs(pushes).max(axis=1, keepdims=True)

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
        unlisted, upper = self.places == self.k, places_of(self.pushes, self.k) < (self.k + 1) // 2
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

    @property
    def is_unrelated(self) -> bool:
        """Whether the lists suit their own rows little better than they would suit other rows."""
        deviations = self.pushes - self.pushes.mean(axis=0)

        def gains(places: Ints) -> Floats:
            weights = (places < self.k) / (1 + places)
            return ((weights - weights.mean(axis=0)) * deviations).sum(axis=1)

        true, given = gains(places_of(self.pushes, self.k)), gains(self.places)
        shortfall = _HONEST * true - given
        is_sure = shortfall.mean() > _DEVIATIONS_OF_MEAN * shortfall.std() / np.sqrt(len(shortfall)) > 0
        return bool(is_sure and given.mean() < _UNRELATED * true.mean())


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
