"""A forest laid out for the compiled loops, and its exact values against a background."""

from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import depth_first_order

from surewhy.arrays import AnyArray, Floats, Ints
from surewhy.attribution.reading import kernels
from surewhy.attribution.reading.edges import Edges
from surewhy.models.reading.structure import Trees

_MOST_TABLED = 2**22  # sets of players in all tables, at 16 bytes each
_LONGEST_TABLED = 16  # players on a path
_TABLE_PER_KEY = 64  # a table this much larger than the histogram is not worth filling


class Forest:
    """Every split of every tree, each before those below it. `owners` has each column's feature."""

    def __init__(self, read: Trees, columns: Ints, owners: Ints) -> None:
        trees = read.trees
        sizes = [len(tree.left) for tree in trees]
        roots = np.cumsum([0, *sizes[:-1]])

        def joined(name: str) -> Any:
            return np.concatenate([getattr(tree, name) for tree in trees])

        is_split = joined("left") >= 0
        children = np.column_stack([joined("left"), joined("right")]) + np.repeat(roots, sizes)[:, None]
        order, parents = _depth_first(children, is_split, roots)
        is_leaf = ~is_split[children[order]]
        self._leaves = joined("values")[children[order]] * is_leaf[:, :, None]
        self._first_score = np.repeat([tree.first_score for tree in trees], sizes)[order]
        self._tree = np.repeat(np.arange(len(trees)), sizes)[order]
        self.is_leaf, self.splits = is_leaf, np.zeros(len(order), kernels.SPLIT)
        splits = self.splits
        splits["missing_right"] = ~joined("missing_left")[order]
        splits["column"], splits["has_leaf"] = (
            columns.searchsorted(joined("column")[order]),
            is_leaf.any(axis=1),
        )
        splits["side"] = (parents >= 0) & (children[order[parents], 1] == order)
        self.features = _number_players(splits, parents, owners[splits["column"]])
        levels = {
            root + node: one
            for root, tree in zip(roots, trees, strict=True)
            for node, one in tree.left_levels.items()
        }
        by_split = {i: levels[order[i]] for i in np.flatnonzero(np.isin(order, list(levels))).tolist()}
        self.edges = Edges(splits["column"], joined("threshold")[order], by_split, len(columns))
        splits["threshold"] = self.edges.thresholds
        self.level_goes_right = _level_table(splits, self.edges.left_ranks)
        self._depth = int(splits["depth"].max())
        self._key_type = np.int16 if splits["n_players"].max() < 15 else np.int64
        self._by_score: dict[int, tuple[Ints, Floats]] = {}

    def of_score(self, score: int) -> tuple[Ints, Floats]:
        """The splits of the trees that add to one score, and what each split's leaves add."""
        if score not in self._by_score:
            place = score - self._first_score
            visited = np.flatnonzero((place >= 0) & (place < self._leaves.shape[2]))
            leaves = np.zeros((len(place), 2))
            leaves[visited] = self._leaves[visited, :, place[visited]]
            self._by_score[score] = visited, leaves
        return self._by_score[score]

    def scores(self, matrix: Floats, score: int) -> Floats:
        scores = np.zeros(len(matrix))
        for rows, columns in self.blocks(matrix):
            keys = self.no_keys(columns.shape[1])
            kernels.add_scores(
                self.splits, self.level_goes_right, *self.of_score(score), columns, keys, scores[rows]
            )
        return scores

    def blocks(self, matrix: Floats) -> Iterator[tuple[slice, AnyArray]]:
        for start in range(0, len(matrix), kernels.BLOCK):
            rows = slice(start, start + kernels.BLOCK)
            yield rows, self.edges.ranks(matrix[rows])

    def no_keys(self, n_rows: int) -> Ints:
        return np.zeros((self._depth + 2, n_rows), self._key_type)

    def against(
        self, background: Floats, weights: Floats, most_keys: int, tabled: bool
    ) -> "TreeValues | None":
        return TreeValues.of(self, background, weights, most_keys, tabled)


class TreeValues:
    """A background reduced to a histogram at each split, so that a row costs one look-up there."""

    def __init__(self, forest: Forest, starts: Ints, seen: Ints, shares: Floats, tabled: bool) -> None:
        self.forest = forest
        self._histograms: tuple[Any, Any, Any] = starts, seen, shares
        n_players = forest.splits["n_players"].astype(np.int64)
        sizes = 1 << np.minimum(n_players, _LONGEST_TABLED + 1)
        worth_it = tabled & (n_players <= _LONGEST_TABLED) & (sizes <= _TABLE_PER_KEY * np.diff(starts))
        sizes = (sizes[:, None] * (forest.is_leaf & worth_it[:, None])).ravel()
        smallest_first = np.argsort(sizes, kind="stable")
        sizes[smallest_first[sizes[smallest_first].cumsum() > _MOST_TABLED]] = 0
        table_starts = np.where(sizes > 0, sizes.cumsum() - sizes, -1).reshape(-1, 2)
        self._tables = table_starts, np.zeros((sizes.sum(), 2))
        if sizes.any():
            set_sizes = np.bitwise_count(np.arange(sizes.max())).astype(np.int64)
            kernels.fill_tables(
                forest.splits, *self._histograms, *self._tables, _powers(), set_sizes, np.empty(sizes.max())
            )

    @classmethod
    def of(
        cls, forest: Forest, background: Floats, weights: Floats, most_keys: int, tabled: bool
    ) -> Self | None:
        """None if a path is too long, or the histograms would hold more than `most_keys`."""
        splits, n = forest.splits, len(background)
        if splits["n_players"].max() > kernels.MOST_PLAYERS:
            return None
        starts, seen, shares = (
            np.zeros(len(splits) + 1, np.int64),
            np.empty(most_keys, np.int64),
            np.empty(most_keys),
        )
        columns, scratch = (
            forest.edges.ranks(background),
            (forest.no_keys(n), *_numbering(n), np.zeros(kernels.TALLIES * n)),
        )
        if not kernels.count_keys(
            splits, forest.level_goes_right, columns, weights, *scratch, starts, seen, shares
        ):
            return None
        return cls(forest, starts, seen[: starts[-1]].copy(), shares[: starts[-1]].copy(), tabled)

    def values(self, matrix: Floats, score: int, n_features: int) -> Floats:
        return self._summed(
            kernels.add_values, matrix, score, n_features, self._tables, self.forest.features.shape[1]
        )

    def pairs(self, matrix: Floats, score: int, n_features: int) -> Floats:
        """Interaction indices, as the upper triangle line by line."""
        line_of, upper = np.zeros((n_features, n_features), np.int64), np.triu_indices(n_features, 1)
        line_of[upper] = np.arange(len(upper[0]))
        return self._summed(
            kernels.add_pairs,
            matrix,
            score,
            len(upper[0]),
            (line_of + line_of.T,),
            self.forest.features.shape[1] ** 2,
        )

    def _summed(
        self,
        kernel: Callable[..., None],
        matrix: Floats,
        score: int,
        width: int,
        own: tuple[Any, ...],
        per_key: int,
    ) -> Floats:
        """`own` are the arguments that only this kernel takes, and `per_key` the room that it needs."""
        forest, values = self.forest, np.empty((len(matrix), width))
        for rows, columns in forest.blocks(matrix):
            n = columns.shape[1]
            by_line, scratch = (
                np.zeros((width, n)),
                (forest.no_keys(n), *_numbering(n), np.empty(n * per_key)),
            )
            layout = forest.splits, forest.level_goes_right, *forest.of_score(score), columns, forest.features
            kernel(*layout, *self._histograms, *own, *scratch, by_line)
            values[rows] = by_line.T
        return values


def _depth_first(children: Ints, is_split: Any, roots: Ints) -> tuple[Ints, Ints]:
    """The splits that can be reached, in that order, and the place in it of each one's parent, or -1."""
    n, splits = len(children), np.flatnonzero(is_split)
    # One more node above all the roots makes the forest a tree.
    sources, targets = np.append(splits.repeat(2), [n] * len(roots)), np.append(children[splits], roots)
    graph = csr_array(
        (np.ones(len(sources)), (sources.astype(np.int32), targets.astype(np.int32))), shape=(n + 1, n + 1)
    )
    order, parents = depth_first_order(graph, n)
    order = order[1:][is_split[order[1:]]]
    places = np.full(n + 1, -1)
    places[order] = np.arange(len(order))
    return order, places[parents[order]]


def _number_players(splits: Any, parents: Ints, tested: Ints) -> Any:
    """Fill in the splits' depths and players, level by level. Returns each split's players as features."""
    features = np.full((len(splits), min(tested.max(initial=0) + 1, kernels.MOST_PLAYERS) + 1), -1, np.int32)
    level, depth = np.flatnonzero(parents < 0), 0
    while len(level):
        if depth:
            features[level], splits["parent_player"][level] = (
                features[parents[level]],
                splits["player"][parents[level]],
            )
        known = features[level]
        known[:, -1] = -1  # a path that is too long keeps overwriting its last player
        player = ((known == tested[level, None]) | (known < 0)).argmax(axis=1)
        features[level, player] = tested[level]
        splits["depth"][level], splits["player"][level] = depth, player
        level, depth = np.flatnonzero(np.isin(parents, level)), depth + 1
    splits["n_players"] = (features >= 0).sum(axis=1)
    return features[:, : splits["n_players"].max()].copy()


def _level_table(splits: Any, left_ranks: Mapping[int, Ints]) -> Any:
    """By rank, for each split on a category. The last entry stands for all higher ranks."""
    tables = [np.ones(0, bool)]
    for i, ranks in left_ranks.items():
        tables.append(np.append(np.bincount(ranks, minlength=1) == 0, True))
        tables[-1][0], splits["n_levels"][i] = splits["missing_right"][i], len(tables[-1])
    splits["first_level"] = splits["n_levels"].cumsum() - splits["n_levels"]
    return np.concatenate(tables)


def _numbering(n_rows: int) -> tuple[Ints, Ints, Any]:
    """The room that numbering the rows' distinct keys takes."""
    return np.full(4 << n_rows.bit_length(), -1), np.empty(2 * n_rows, np.int64), np.empty(n_rows, np.uint32)


@cache
def _powers() -> Floats:
    """As `fill_tables` takes them. The integrands have a degree below k, so (k + 1) // 2 points are exact."""
    sizes = np.arange(_LONGEST_TABLED + 1)
    powers = np.zeros((len(sizes), len(sizes) // 2, 3, len(sizes)))
    for k in sizes[1:].tolist():
        points, weights = np.polynomial.legendre.leggauss((k + 1) // 2)
        t, own = (points[:, None] + 1) / 2, powers[k, : len(points)]
        own[:, 0, 1:], own[:, 1] = t ** sizes[:-1], weights[:, None] / 2 * (1 - t) ** sizes
        own[:, 2, 1:] = own[:, 1, :-1]
    return powers
