"""The prior covariance of a game, and of its attributions.

With z = sum(b s s'), exp(z) is a product over features, so its semivalues have a closed form. Its
odd part is sinh(z) and its even part cosh(z).
"""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from surewhy.arrays import Floats, Ints
from surewhy.attribution.estimators.gaussian_process.semivalues import Semivalue, shapley_semivalue
from surewhy.attribution.estimators.pair_index import PairIndex


@dataclass(frozen=True, eq=False)
class PartKernel:
    """For one part of the game: sinh(z) or cosh(z) over sinh(sum(b)), some single terms, and a nugget."""

    is_even: ClassVar[bool]

    interaction: Floats  # b: how much each feature takes part in interactions
    nugget: float  # roughness, not noise: it is part of the game and so of its attributions

    @property
    def term_variances(self) -> Floats:
        raise NotImplementedError

    def terms(self, signs: Floats) -> Floats:
        raise NotImplementedError

    @property
    def variance(self) -> float:
        return float(
            np.tanh(self.interaction.sum()) ** -int(self.is_even) + self.term_variances.sum() + self.nugget
        )

    def smooth(self, signs: Floats, others: Floats) -> Floats:
        return self.hyperbolic(signs, others)[self.is_even]

    def between(self, signs: Floats, others: Floats) -> Floats:
        return self.smooth(signs, others) + (self.terms(signs) * self.term_variances) @ self.terms(others).T

    def among(self, signs: Floats) -> Floats:
        return self.with_nugget(self.between(signs, signs))

    def with_nugget(self, covariance: Floats) -> Floats:
        covariance.flat[:: len(covariance) + 1] += self.nugget
        return covariance

    def hyperbolic(self, signs: Floats, others: Floats) -> tuple[Floats, Floats]:
        """sinh(z) and cosh(z), over sinh(sum(b)). This is the costly step, done in the dtype of `signs`."""
        rising = (signs * self.interaction.astype(signs.dtype)) @ others.T.astype(signs.dtype, copy=False)
        np.exp(rising, out=rising)
        scale = float(0.5 / np.sinh(self.interaction.sum()))
        falling = scale / rising
        rising *= scale
        return rising - falling, np.add(rising, falling, out=rising)

    def _products(self, signs: Floats, y: Floats) -> Floats:
        """(n, nodes): exp(z) over sinh(sum(b)), averaged over masks whose signs have the mean y."""
        t = np.tanh(self.interaction)
        kept, absent = np.log1p(np.outer(t, y)), np.log1p(-np.outer(t, y))
        return np.exp(signs @ (kept - absent) / 2 + (kept + absent).sum(axis=0) / 2 + self._log_scale())

    def _double_products(self, nodes: Floats, masses: Floats) -> tuple[Floats, Floats, Floats]:
        """With both masks averaged, at each two nodes: y y', the weighted product, and t over its factor."""
        t, y = np.tanh(self.interaction), np.outer(nodes, nodes).ravel()
        factors = 1 + np.outer(y, t)
        whole = np.exp(np.log(factors).sum(axis=1) + self._log_scale())
        return y, whole * np.outer(masses, masses).ravel(), t / factors

    def _log_scale(self) -> float:
        return float(np.log(np.cosh(self.interaction)).sum() - np.log(np.sinh(self.interaction.sum())))


@dataclass(frozen=True, eq=False)
class Kernel(PartKernel):
    """The odd part's. Its single terms are the signs themselves and a few triples."""

    is_even: ClassVar[bool] = False

    linear: Floats  # a: the variance of each feature's own effect
    triples: Ints = field(default_factory=lambda: np.empty((0, 3), dtype=np.intp))
    triple_variances: Floats = field(default_factory=lambda: np.empty(0))

    @property
    def even(self) -> "EvenKernel":
        return EvenKernel(self.interaction, self.nugget)

    @property
    def term_variances(self) -> Floats:
        return np.append(self.linear, self.triple_variances)

    def terms(self, signs: Floats) -> Floats:
        return np.hstack([signs, products(signs, self.triples)]) if len(self.triples) else signs

    def cross_covariance(self, signs: Floats, semivalue: Semivalue) -> Floats:
        """(n, d): the covariance of the odd part at each mask with the attributions."""
        exponential = self.exponential_values(signs, semivalue.nodes, semivalue.masses)
        sparse = (products(signs, self.triples) * self.triple_variances) @ self._triple_values(semivalue)
        return exponential + 2 * signs * self.linear + sparse + self.nugget * semivalue.pair_weights(signs)

    def exponential_values(self, signs: Floats, y: Floats, masses: Floats) -> Floats:
        """The semivalues of exp(z): its sinh for masses that are even in y, its cosh for odd."""
        t, whole = np.tanh(self.interaction), masses * self._products(signs, y)
        without = 1 / (1 - np.outer(y, t) ** 2)  # dividing by 1 + t s y takes a feature out of the product
        return 2 * t * (signs * (whole @ without) - t * ((whole * y) @ without))

    def value_covariance(self, semivalue: Semivalue) -> Floats:
        """(d, d): the prior covariance of the attributions."""
        y, whole, without = self._double_products(semivalue.nodes, semivalue.masses)
        covariance = (without.T * (whole * y)) @ without
        np.fill_diagonal(covariance, whole @ without + self.linear)
        values = self._triple_values(semivalue)
        sparse = (values.T * self.triple_variances) @ values
        return 4 * covariance + sparse + self.nugget * semivalue.white_noise_covariance()

    def value_variances(self, semivalue: Semivalue) -> Floats:
        return self.value_covariance(semivalue).diagonal()

    def _triple_values(self, semivalue: Semivalue) -> Floats:
        values = np.zeros((len(self.triples), len(self.linear)))
        np.put_along_axis(values, self.triples, 2 * semivalue.masses @ semivalue.nodes**2, axis=1)
        return values


@dataclass(frozen=True, eq=False)
class EvenKernel(PartKernel):
    """The even part's. Its single terms are a constant for the unknown level, and a few strong pairs."""

    is_even: ClassVar[bool] = True

    pairs: Ints = field(default_factory=lambda: np.empty((0, 2), dtype=np.intp))  # each in rising order
    pair_variances: Floats = field(default_factory=lambda: np.empty(0))

    @property
    def term_variances(self) -> Floats:
        return np.append(1, self.pair_variances)

    def terms(self, signs: Floats) -> Floats:
        return np.hstack([np.ones_like(signs[:, :1]), products(signs, self.pairs)])

    def cross_covariance(self, signs: Floats, index: PairIndex) -> Floats:
        """(n, pairs): the covariance of the even part at each mask with the interactions."""
        rule, i, j = shapley_semivalue(index.d), index.first, index.second
        t, whole = np.tanh(self.interaction), 4 * rule.masses * self._products(signs, rule.nodes)
        # To take a feature out of the product, multiply by t s / (1 + t s y), which is rising * s - level.
        rising = t / (1 - np.outer(rule.nodes, t) ** 2)
        level = rising * np.outer(rule.nodes, t)
        first, second = signs[:, i], signs[:, j]
        result = whole @ (rising[:, i] * rising[:, j]) + 4 * self._own_variances(index)
        result = first * (second * result - whole @ (rising[:, i] * level[:, j]))
        result += whole @ (level[:, i] * level[:, j]) - second * (whole @ (level[:, i] * rising[:, j]))
        return result + self.nugget * index.pair_weights(signs)

    def value_variances(self, index: PairIndex) -> Floats:
        """The prior variance of each interaction."""
        rule = shapley_semivalue(index.d)
        _, whole, without = self._double_products(rule.nodes, rule.masses)
        smooth = ((without.T * whole) @ without)[index.first, index.second]
        return 16 * (smooth + self._own_variances(index)) + self.nugget * index.white_noise_variance()

    def _own_variances(self, index: PairIndex) -> Floats:
        variances = np.zeros((index.d, index.d))
        variances[tuple(self.pairs.T)] = self.pair_variances
        return variances[index.first, index.second]


def products(signs: Floats, members: Ints) -> Floats:
    """(n, sets): the product of the signs in each row of `members`."""
    result = signs[:, members[:, 0]]
    for column in members.T[1:]:
        result *= signs[:, column]
    return result
