"""The trees of LightGBM, XGBoost and CatBoost, from each library's own export."""

import json
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from surewhy.arrays import Floats, Ints
from surewhy.models.reading.structure import Structure, Tree, Trees, as_matrix, set_bits

# The bits of LightGBM's `decision_type`, and its kZeroThreshold (include/LightGBM/tree.h and meta.h).
_CATEGORICAL, _DEFAULT_LEFT, _ZERO_IS_MISSING, _NAN_IS_MISSING = 1, 2, 4, 8
_NEXT_TO_ZERO = float(np.float32(1e-35))


def read_lightgbm(booster: Any) -> Structure | None:
    """The export stops at the best iteration, as `predict` does."""
    _, *blocks = booster.model_to_string().partition("\nend of trees")[0].split("\nTree=")
    n_scores, trees, zero_columns = booster.num_model_per_iteration(), [], set[int]()
    for number, block in enumerate(blocks):
        fields = dict(line.split("=") for line in block.split("\n") if "=" in line)
        if fields.get("is_linear") == "1":
            return None
        if int(fields["num_leaves"]) > 1:
            trees.append(_lightgbm_tree(fields, number % n_scores))
            kinds = np.array(fields["decision_type"].split(), int)
            zero_columns.update(trees[-1].column[np.flatnonzero(kinds & _ZERO_IS_MISSING)].tolist())
    matrix = partial(_lightgbm_matrix, booster.pandas_categorical or (), sorted(zero_columns))
    return Structure(Trees(trees, n_scores), matrix)


def _lightgbm_tree(fields: Mapping[str, str], score: int) -> Tree:
    """LightGBM lists splits and leaves apart, and a child of -1 is leaf 0. Here the leaves come last."""
    n_leaves = int(fields["num_leaves"])

    def numbers(name: str, dtype: Any = np.intp) -> Any:
        return np.array(fields[name].split(), dtype)

    def by_node(of_splits: Any, at_leaves: int = 0) -> Any:
        return np.append(of_splits, np.full(n_leaves, at_leaves, of_splits.dtype))

    def children(name: str) -> Ints:
        given = numbers(name)
        return by_node(np.where(given < 0, n_leaves - 1 + ~given, given), -1)

    kind, threshold = numbers("decision_type"), numbers("threshold", np.float64)
    # Where training met no missing value, one counts as zero. A missing category always goes right.
    learnt = kind & (_ZERO_IS_MISSING | _NAN_IS_MISSING)
    missing_left = np.where(learnt, kind & _DEFAULT_LEFT > 0, threshold >= 0) & (kind & _CATEGORICAL == 0)
    levels = {}
    if len(categorical := np.flatnonzero(kind & _CATEGORICAL)):
        bitsets = np.split(numbers("cat_threshold", np.int64), numbers("cat_boundaries")[1:-1])
        levels = {node: set_bits(bitsets[int(threshold[node])]) for node in categorical.tolist()}
    return Tree(
        children("left_child"),
        children("right_child"),
        by_node(numbers("split_feature")),
        by_node(threshold),
        by_node(missing_left),
        np.append(np.zeros(n_leaves - 1), numbers("leaf_value", np.float64))[:, None],
        score,
        levels,
    )


def _lightgbm_matrix(levels: Sequence[Sequence[Any]], zero_columns: list[int], batch: Any) -> Any:
    dtypes = batch.dtypes if hasattr(batch, "iloc") and levels else ()
    categorical = [j for j, dtype in enumerate(dtypes) if dtype.name == "category"]
    is_whole = isinstance(batch, np.ndarray) and batch.dtype != np.float64  # LightGBM rounds these
    matrix = as_matrix(
        batch, np.float32 if is_whole else np.float64, dict(zip(categorical, levels, strict=False))
    )
    if zero_columns:
        matrix = matrix.toarray() if hasattr(matrix, "toarray") else matrix.copy()
        cells = matrix[:, zero_columns]
        matrix[:, zero_columns] = np.where(np.abs(cells) <= _NEXT_TO_ZERO, np.nan, cells)
    return matrix


def read_xgboost(booster: Any, missing: float, every_round: bool) -> Structure | None:
    """The fields are those of XGBoost's JSON schema (doc/model.schema)."""
    part = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]
    model, best = part.get("gbtree", part)["model"], booster.attr("best_iteration")
    if "trees" not in model or any(int(one["tree_param"]["size_leaf_vector"]) > 1 for one in model["trees"]):
        return None
    count = len(model["trees"]) if best is None or every_round else model["iteration_indptr"][int(best) + 1]
    weights = part.get("weight_drop") or [1.0] * count
    trees = list(map(_xgboost_tree, model["trees"][:count], model["tree_info"], weights))
    encodings = enumerate(model.get("cats", {}).get("enc", ()))
    levels = {j: _xgboost_levels(one) for j, one in encodings if one["values"]}
    parts = Trees(trees, max(model["tree_info"], default=0) + 1)
    return Structure(parts, partial(_xgboost_matrix, levels, missing), absent=np.nan)


def _xgboost_tree(tree: Mapping[str, Any], score: int, weight: float) -> Tree:
    """XGBoost sends a number left if it is below the condition, and the listed categories right."""
    conditions = np.array(tree["split_conditions"], np.float32)  # at a leaf, its value
    left, right = np.array(tree["left_children"]), np.array(tree["right_children"])
    spans = zip(tree["categories_nodes"], tree["categories_segments"], tree["categories_sizes"], strict=True)
    swapped = np.array(tree["split_type"], bool) & (left >= 0)
    return Tree(
        np.where(swapped, right, left),
        np.where(swapped, left, right),
        np.array(tree["split_indices"]),
        np.nextafter(conditions, np.float32(-np.inf)).astype(np.float64),
        np.array(tree["default_left"], bool) ^ swapped,
        weight * conditions.astype(np.float64)[:, None],
        score,
        {node: np.array(tree["categories"][start : start + size], np.intp) for node, start, size in spans},
    )


def _xgboost_levels(encoding: Mapping[str, Any]) -> list[Any]:
    """Empty for texts beyond ASCII, which XGBoost cuts apart by characters but stores as bytes."""
    if "offsets" not in encoding:
        return list(encoding["values"])
    text = bytes(value % 256 for value in encoding["values"])
    return (
        [text[start:stop].decode() for start, stop in pairwise(encoding["offsets"])] if text.isascii() else []
    )


def _xgboost_matrix(levels: Mapping[int, Sequence[Any]], missing: float, batch: Any) -> Any:
    matrix = as_matrix(batch, np.float32, levels)
    is_dense = isinstance(matrix, np.ndarray)
    return np.where(matrix == missing, np.nan, matrix) if is_dense and not np.isnan(missing) else matrix


def read_catboost(booster: Any) -> Structure | None:
    """Categories, texts and embeddings pass through statistics that combine columns, and are not read."""
    if booster.get_cat_feature_indices() or booster.get_text_feature_indices():
        return None
    with TemporaryDirectory() as folder:
        booster.save_model(str(path := Path(folder, "model.json")), format="json")
        model = json.loads(path.read_bytes())
    features = {one["feature_index"]: one for one in model["features_info"]["float_features"]}
    scale = model["scale_and_bias"][0]
    levelled = [_symmetric_nodes(one) for one in model.get("oblivious_trees", ()) if one["splits"]]
    nested = [_nested_nodes(one) for one in model.get("trees", ()) if "split" in one]
    trees = [_catboost_tree(*nodes, features, scale) for nodes in levelled + nested]
    n_scores = trees[0].values.shape[1] if trees else 1
    return Structure(Trees(trees, n_scores), partial(as_matrix, dtype=np.float32))


def _symmetric_nodes(tree: Mapping[str, Any]) -> tuple[list[Any], Ints, Floats]:
    """A leaf's number has one bit per split, the first split's lowest. So the last split is the root."""
    splits, n_leaves = tree["splits"][::-1], 2 ** len(tree["splits"])
    by_node = [split for depth, split in enumerate(splits) for _ in range(2**depth)] + [None] * n_leaves
    values = np.reshape(tree["leaf_values"], (n_leaves, -1))
    left = np.append(2 * np.arange(n_leaves - 1) + 1, np.full(n_leaves, -1))
    return by_node, left, np.vstack([np.zeros_like(values[1:]), values])


def _nested_nodes(root: Mapping[str, Any]) -> tuple[list[Any], Ints, Floats]:
    nodes, left = [root], []
    for node in nodes:  # grows as it is read
        left.append(len(nodes) if "split" in node else -1)
        nodes += [node["left"], node["right"]] if "split" in node else []
    leaves = {i: np.ravel(node["value"]) for i, node in enumerate(nodes) if "split" not in node}
    values = np.zeros((len(nodes), len(leaves[len(nodes) - 1])))
    values[list(leaves)] = list(leaves.values())
    return [node.get("split") for node in nodes], np.array(left), values


def _catboost_tree(
    splits: list[Any], left: Ints, values: Floats, features: Mapping[int, Any], scale: float
) -> Tree:
    """Each right child follows its left one."""
    tested: list[Mapping[str, Any]] = [
        features[split["float_feature_index"]] if split else {} for split in splits
    ]
    return Tree(
        left,
        left + 1,
        np.array([one.get("flat_feature_index", 0) for one in tested]),
        np.array([split["border"] if split else 0 for split in splits], np.float32).astype(np.float64),
        np.array([one.get("nan_value_treatment") != "AsTrue" for one in tested]),
        scale * values,
    )
