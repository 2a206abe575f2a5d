"""The trees and coefficients of scikit-learn's own estimators."""

from functools import partial
from typing import Any

import numpy as np

from surewhy.models.reading.structure import (
    MOST_NODES,
    Linear,
    Structure,
    Tree,
    Trees,
    as_matrix,
    set_bits,
)

_LINEAR_MODULES = ("sklearn.linear_model", "sklearn.discriminant_analysis")


def read_estimator(estimator: Any) -> Structure | None:
    name = type(estimator).__name__
    if name.startswith("HistGradientBoosting"):
        return _from_histogram_boosting(estimator)
    if name.startswith("GradientBoosting"):
        stages = estimator.estimators_
        return _from_members(stages.ravel().tolist(), estimator.learning_rate, stages.shape[1])
    if name.startswith(("RandomForest", "ExtraTrees")):
        return _from_members(estimator.estimators_, 1 / len(estimator.estimators_))
    if name.startswith(("DecisionTree", "ExtraTree")):
        return _from_members([estimator], 1.0)
    if type(estimator).__module__.startswith(_LINEAR_MODULES) or name.startswith("LinearSV"):
        coefficients = estimator.coef_.toarray() if hasattr(estimator.coef_, "toarray") else estimator.coef_
        return Structure(Linear(np.atleast_2d(coefficients).T.astype(np.float64)), as_matrix)
    return None


def _from_members(members: list[Any], weight: float, per_round: int = 1) -> Structure | None:
    """A classifier's leaves hold each class's share."""
    fitted = [member.tree_ for member in members]
    if sum(one.node_count for one in fitted) > MOST_NODES:
        return None
    trees = [
        Tree(
            one.children_left,
            one.children_right,
            one.feature,
            one.threshold,
            one.missing_go_to_left.astype(bool),
            weight * one.value.reshape(one.node_count, -1),
            number % per_round,
        )
        for number, one in enumerate(fitted)
    ]
    n_scores = per_round * trees[0].values.shape[1]
    return Structure(Trees(trees, n_scores), partial(as_matrix, dtype=np.float32))


def _from_histogram_boosting(estimator: Any) -> Structure:
    """It has no public form of its trees, nor of the encoding that puts its categories first."""
    trees = []
    for score, predictor in (pair for stage in estimator._predictors for pair in enumerate(stage)):
        nodes, bitsets = predictor.nodes, predictor.raw_left_cat_bitsets
        categorical = np.flatnonzero(nodes["is_categorical"]).tolist()
        tree = Tree(
            np.where(nodes["is_leaf"], -1, nodes["left"].astype(np.intp)),
            nodes["right"].astype(np.intp),
            nodes["feature_idx"],
            nodes["num_threshold"],
            nodes["missing_go_to_left"].astype(bool),
            nodes["value"][:, None],
            score,
            {node: set_bits(bitsets[nodes["bitset_idx"][node]]) for node in categorical},
        )
        trees.append(tree)
    matrix = partial(estimator._preprocess_X, reset=False)
    return Structure(Trees(trees, estimator.n_trees_per_iteration_), matrix)
