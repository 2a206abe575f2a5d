"""The prior covariance of a game, and of its attributions.

With z = sum(b s s'), exp(z) is a product over features, so its semivalues have a closed form. Its
odd part is sinh(z) and its even part cosh(z).
"""

from dataclasses import dataclass, field

import numpy as np

from surewhy.arrays import Floats, Ints
from surewhy.attribution.estimators.gaussian_process.semivalues import Semivalue


@dataclass(frozen=True, eq=False)
class Kernel:
    """The odd part's covariance is sinh(z) / sinh(sum(b)) + sum(a s s'), plus `triples` and a nugget."""

    interaction: Floats  # b: how much each feature takes part in interactions
    linear: Floats  # a: the variance of each feature's own effect
    nugget: float  # roughness, not noise: it is part of the game and so of its attributions
    triples: Ints = field(default_factory=lambda: np.empty((0, 3), dtype=np.intp))
    triple_variances: Floats = field(default_factory=lambda: np.empty(0))

    @property
    def variance(self) -> float:
        return float(1 + self.term_variances.sum() + self.nugget)

    @property
    def term_variances(self) -> Floats:
        return np.append(self.linear, self.triple_variances)

    def terms(self, signs: Floats) -> Floats:
        """The linear terms, then the triples."""
        return np.hstack([signs, products(signs, self.triples)]) if len(self.triples) else signs

    def odd(self, signs: Floats, others: Floats) -> Floats:
        return (
            self.hyperbolic(signs, others)[0]
            + (self.terms(signs) * self.term_variances) @ self.terms(others).T
        )

    def odd_among(self, signs: Floats) -> Floats:
        return self.with_nugget(self.odd(signs, signs))

    def even_among(self, signs: Floats) -> Floats:
        """The even part's covariance, with a constant for its unknown level."""
        return self.with_nugget(self.hyperbolic(signs, signs)[1] + 1)

    def hyperbolic(self, signs: Floats, others: Floats) -> tuple[Floats, Floats]:
        """sinh(z) and cosh(z), over sinh(sum(b)). This is the costly step, done in the dtype of `signs`."""
        rising = (signs * self.interaction.astype(signs.dtype)) @ others.T.astype(signs.dtype, copy=False)
        np.exp(rising, out=rising)
        scale = float(0.5 / np.sinh(self.interaction.sum()))
        falling = scale / rising
        rising *= scale
        return rising - falling, np.add(rising, falling, out=rising)

    def cross_covariance(self, signs: Floats, semivalue: Semivalue) -> Floats:
        """(n, d): the covariance of the odd part at each mask with the attributions."""
        exponential = self.exponential_values(signs, semivalue.nodes, semivalue.masses)
        sparse = (products(signs, self.triples) * self.triple_variances) @ self._triple_values(semivalue)
        return exponential + 2 * signs * self.linear + sparse + self.nugget * semivalue.pair_weights(signs)

    def exponential_values(self, signs: Floats, y: Floats, masses: Floats) -> Floats:
        """The semivalues of exp(z): its sinh for masses that are even in y, its cosh for odd."""
        t = np.tanh(self.interaction)
        kept, absent = np.log1p(np.outer(t, y)), np.log1p(-np.outer(t, y))
        whole = masses * np.exp(
            signs @ (kept - absent) / 2 + (kept + absent).sum(axis=0) / 2 + self._log_scale()
        )
        without = 1 / (1 - np.outer(y, t) ** 2)  # dividing by 1 + t s y takes a feature out of the product
        return 2 * t * (signs * (whole @ without) - t * ((whole * y) @ without))

    def value_covariance(self, semivalue: Semivalue) -> Floats:
        """(d, d): the prior covariance of the attributions."""
        t, y = np.tanh(self.interaction), np.outer(semivalue.nodes, semivalue.nodes).ravel()
        factors = 1 + np.outer(y, t)
        whole = np.exp(np.log(factors).sum(axis=1) + self._log_scale())
        whole *= np.outer(semivalue.masses, semivalue.masses).ravel()
        without = t / factors
        covariance = (without.T * (whole * y)) @ without
        np.fill_diagonal(covariance, whole @ without + self.linear)
        values = self._triple_values(semivalue)
        sparse = (values.T * self.triple_variances) @ values
        return 4 * covariance + sparse + self.nugget * semivalue.white_noise_covariance()

    def _triple_values(self, semivalue: Semivalue) -> Floats:
        values = np.zeros((len(self.triples), len(self.linear)))
        np.put_along_axis(values, self.triples, 2 * semivalue.masses @ semivalue.nodes**2, axis=1)
        return values

    def with_nugget(self, covariance: Floats) -> Floats:
        covariance.flat[:: len(covariance) + 1] += self.nugget
        return covariance

    def _log_scale(self) -> float:
        return float(np.log(np.cosh(self.interaction)).sum() - np.log(np.sinh(self.interaction.sum())))


def products(signs: Floats, members: Ints) -> Floats:
    """(n, sets): the product of the signs in each row of `members`."""
    result = signs[:, members[:, 0]]
    for column in members.T[1:]:
        result *= signs[:, column]
    return result
