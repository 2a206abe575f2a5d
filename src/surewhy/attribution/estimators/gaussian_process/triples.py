"""Single out the few strong interactions of three features that a boosted model or a rule has.

The kernel spreads its belief over all triples. A strong one also shows as three strong pairs in the
game's even part, which the values do not depend on but which comes free with every pair of masks.
"""

from dataclasses import replace
from functools import cache
from itertools import combinations

import numpy as np

from surewhy.arrays import Floats, Ints
from surewhy.attribution.estimators.gaussian_process.kernel import Kernel, products
from surewhy.attribution.estimators.gaussian_process.tuning import invert

_MOST_CANDIDATES = 1000
_MOST_MEMBERS = 45
_PAIR_EVIDENCE, _TRIPLE_EVIDENCE = 8.0, 3.0  # in squared standard errors


def with_triples(kernel: Kernel, signs: Floats, odd: Floats, even: Floats, inverse: Floats) -> Kernel:
    """`inverse` is that of the odd part's covariance under `kernel`."""
    strength = _pair_strength(kernel, signs, even - even.mean())
    members = np.argsort(-strength.sum(axis=0))[:_MOST_MEMBERS]
    triples = members[_all_triples(len(members))]
    promise = strength[triples, np.roll(triples, 1, axis=1)].prod(axis=1)
    triples = triples[np.argsort(-promise)[:_MOST_CANDIDATES]]
    # The further down the list, the more evidence it takes.
    needed = _TRIPLE_EVIDENCE + 2 * np.log(5 + np.arange(len(triples)))
    chosen, variances = _select(products(signs, triples), odd, inverse, needed)
    return replace(kernel, triples=triples[chosen], triple_variances=variances)


def _pair_strength(kernel: Kernel, signs: Floats, even: Floats) -> Floats:
    inverse = invert(kernel.even_among(signs))[0]
    strength = np.outer(kernel.interplay, kernel.interplay) / np.sinh(kernel.interplay.sum())
    pairs = np.column_stack(np.triu_indices(len(strength), 1))
    means = ((signs.T * (inverse @ even)) @ signs * strength)[tuple(pairs.T)]
    pairs = pairs[np.argsort(-np.abs(means))[:_MOST_CANDIDATES]]
    chosen, variances = _select(products(signs, pairs), even, inverse, np.full(len(pairs), _PAIR_EVIDENCE))
    strength[tuple(pairs[chosen].T)] += variances
    return np.triu(strength, 1) + np.triu(strength, 1).T


def _select(terms: Floats, outputs: Floats, inverse: Floats, needed: Floats) -> tuple[Ints, Floats]:
    """Add columns of `terms` while one has the evidence needed, each at its likeliest variance."""
    n, solved = len(outputs), inverse @ terms
    pull, precision, misfit = outputs @ solved, np.sum(solved * terms, axis=0), outputs @ inverse @ outputs
    updates, variances = np.empty((n // 8, terms.shape[1])), []
    chosen: list[int] = []
    least_misfit = 1e-6 * misfit  # what is left of an exact fit is rounding
    while (j := len(chosen)) < len(updates) and misfit > least_misfit:
        evidence = pull**2 / precision * (n / misfit)
        evidence[chosen] = 0
        i = int(np.argmax(evidence - needed))
        if evidence[i] < needed[i]:
            break
        chosen.append(i)
        variances.append((evidence[i] - 1) / precision[i])
        share = variances[-1] / evidence[i]
        overlap = solved[:, i] @ terms - updates[:j, i] @ updates[:j]
        misfit -= share * pull[i] ** 2
        pull = pull - share * pull[i] * overlap
        precision = np.maximum(precision - share * overlap**2, 1e-3)
        updates[j] = overlap * np.sqrt(share)
    return np.array(chosen, dtype=np.intp), np.array(variances)


@cache
def _all_triples(n: int) -> Ints:
    return np.array(list(combinations(range(n), 3)))
