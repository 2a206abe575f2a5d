"""Inputs whose interactions are known: the games of `benchmarks.baseline`, and rows of tables."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import expit
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from sklearn.neural_network import MLPClassifier

from benchmarks.baseline.games import load_games
from benchmarks.interactions import truth
from benchmarks.tabular.cases import remember, split

TABLES = {"design": ("german", "cancer", "crime"), "heldout": ("digits", "wine", "schools")}
BACKGROUND_ROWS = 100


@dataclass(frozen=True)
class Case:
    name: str
    family: str
    function: Callable
    row: np.ndarray
    background: np.ndarray
    pairs: np.ndarray  # the true upper triangle
    budgets: tuple[int, ...]


def upper(matrix):
    return matrix[np.triu_indices(len(matrix), 1)]


@remember
def _of_game(name):
    return truth.of_game(next(game for game in load_games(name) if game.name == name))


def games(group):
    for game in load_games(group):
        if (matrix := _of_game(game.name)) is not None:
            row, budgets = np.ones(game.d), (256, 1024) if game.d <= 32 else (8 * game.d, 16 * game.d)
            yield Case(game.name, game.family, game, row, 0 * row[None], upper(matrix), budgets)


@cache
def _fitted(table, kind):
    train, _, labels = split(table)
    model = {
        "forest": RandomForestRegressor(30, max_depth=10, max_features="sqrt", random_state=0),
        "boosted": GradientBoostingRegressor(n_estimators=60, max_depth=4, max_features=0.3, random_state=0),
        "network": MLPClassifier((32,), max_iter=60, learning_rate_init=3e-3, random_state=0),
    }[kind]
    with warnings.catch_warnings(action="ignore"):
        return model.fit(_standardised(train, train) if kind == "network" else train, labels)


def _standardised(rows, train):
    return (rows - train.mean(axis=0)) / np.where(train.std(axis=0) > 0, train.std(axis=0), 1)


def _function(table, kind, free):
    """A network sees only its first `free` columns move, so that its truth can be enumerated."""
    model, (train, test, _) = _fitted(table, kind), split(table)
    if kind != "network":
        return model.predict
    (first, second), (bias, offset) = model.coefs_, model.intercepts_
    origin = _standardised(np.append(np.zeros(free), test[0, free:]), train) @ first + bias
    slopes = (first / np.where(train.std(axis=0) > 0, train.std(axis=0), 1)[:, None])[:free]
    return lambda rows: expit(np.maximum(rows @ slopes + origin, 0) @ second + offset)[:, 0]


def _of_table(table, kind, free, background_rows):
    (train, test, _), model = split(table), _fitted(table, kind)
    row, background = test[0, :free], train[:background_rows, :free]
    if kind == "network":
        return truth.by_enumeration(_function(table, kind, free), row, background)
    weight = model.learning_rate if kind == "boosted" else 1 / len(model.estimators_)
    return truth.of_trees(np.ravel(model.estimators_), weight, row, background)


def tables(group, background_rows=BACKGROUND_ROWS):
    for table in TABLES[group]:
        train, test, _ = split(table)
        for kind in ("forest", "boosted", "network"):
            moving = np.cumsum((train != test[0]).any(axis=0))
            free = int(np.sum(moving <= 15)) if kind == "network" and table != "german" else train.shape[1]
            row, background = test[0, :free], train[:background_rows, :free]
            pairs, function = (
                upper(_of_table(table, kind, free, background_rows)),
                _function(table, kind, free),
            )
            yield Case(f"{table}_{kind}", "tables", function, row, background, pairs, (20_000, 100_000))
