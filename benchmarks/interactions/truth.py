"""Exact pairwise Shapley interaction indices, by routes that share no code with the estimators."""

from itertools import combinations

import numpy as np
from scipy.special import beta

from benchmarks.baseline.games import Game, all_masks


def of_table(table, main_effects=False):
    """From a game's output for every mask, by the definition. The diagonal is zero unless asked for."""
    d = len(table).bit_length() - 1
    codes, matrix = np.arange(len(table)), np.zeros((d, d))
    weights = beta(np.arange(1, d), np.arange(d - 1, 0, -1))
    for i, j in combinations(range(d), 2):
        a, b = 1 << i, 1 << j
        rest = codes[codes & (a | b) == 0]
        differences = table[rest | a | b] - table[rest | a] - table[rest | b] + table[rest]
        matrix[i, j] = matrix[j, i] = weights[np.bitwise_count(rest)] @ differences
    return matrix + np.diag(Game("", table=table).truth - matrix.sum(axis=1) / 2) if main_effects else matrix


def of_leaves(needs, leaves):
    """A leaf is reached when its +1 features are kept and its -1 features are absent."""
    kept, absent = 1.0 * (needs > 0), 1.0 * (needs < 0)
    a, b = kept.sum(axis=1), absent.sum(axis=1)

    def part(first, second, fewer_kept):
        return (
            first.T * leaves * beta(np.maximum(a + 1 - fewer_kept, 1), np.maximum(b - 1 + fewer_kept, 1))
        ) @ second

    mixed = part(kept, absent, 1)
    matrix = part(kept, kept, 2) + part(absent, absent, 0) - mixed - mixed.T
    return matrix - np.diag(matrix.diagonal())


def of_game(game):
    """None for a network with too many features to enumerate."""
    if "table" in game.arrays:
        return of_table(game.arrays["table"].astype(float))
    return of_leaves(game.arrays["needs"], game.arrays["leaves"]) if "leaves" in game.arrays else None


def by_enumeration(function, row, background, main_effects=False):
    """Background rows that differ from `row` in the same columns share one game."""
    matrix, (patterns, members) = (
        np.zeros((len(row),) * 2),
        np.unique(background != row, axis=0, return_inverse=True),
    )
    for number, differs in enumerate(patterns):
        kept = np.zeros((2 ** differs.sum(), len(row)), dtype=bool)
        kept[:, differs] = all_masks(differs.sum())
        table = sum(function(np.where(kept, row, base)) for base in background[members.ravel() == number])
        matrix[np.ix_(differs, differs)] += of_table(table, main_effects)
    return matrix / len(background)


def of_trees(trees, weight, row, background):
    """Of `weight` times the sum of scikit-learn regression trees."""
    boxes, leaves, d = [], [], len(row)

    def descend(tree, node, box):
        if tree.children_left[node] < 0:
            boxes.append(box)
            leaves.append(weight * tree.value[node].item())
            return
        for side, child in ((1, tree.children_left[node]), (0, tree.children_right[node])):
            narrower = box.copy()
            narrower[side, tree.feature[node]] = tree.threshold[node]
            descend(tree, child, narrower)

    for member in trees:
        descend(member.tree_, 0, np.array([[-np.inf], [np.inf]]).repeat(d, axis=1))
    (low, high), leaves, matrix = np.swapaxes(boxes, 0, 1), np.array(leaves), np.zeros((d, d))
    own = (low < row) & (row <= high)
    for base in background:
        other = (low < base) & (base <= high)
        reached = (own | other).all(axis=1)
        matrix += of_leaves(own[reached] * 1 - other[reached], leaves[reached])
    return matrix / len(background)
