"""What a fitted model reveals about the table it takes. A text file leaves much of that open."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import tzinfo
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from surewhy.tables.columns import is_missing

CellType: TypeAlias = Literal["number", "text", "boolean", "date"]

_DTYPE_KINDS: dict[str, CellType] = {"i": "number", "u": "number", "f": "number", "b": "boolean", "M": "date"}


@dataclass(frozen=True)
class ColumnType:
    """The type that a column of a file is read as."""

    kind: CellType
    levels: tuple[Any, ...] = ()  # the values that the model was fitted on
    categorical: bool = False  # it must arrive as a pandas Categorical
    zone: tzinfo | None = None  # of dates that carry one; UTC by default
    tentative: bool = False  # the model takes any labels, so what the files plainly hold comes first

    @classmethod
    def of_levels(cls, levels: Any, categorical: bool = False) -> "ColumnType":
        known = tuple(level for level in np.asarray(levels, dtype=object).tolist() if not is_missing(level))
        kind: CellType = "text"
        if known and all(isinstance(level, bool) for level in known):
            kind = "boolean"
        elif known and all(isinstance(level, int | float) for level in known):
            kind = "number"
        return cls(kind, known, categorical)

    @classmethod
    def of_dtype(cls, dtype: Any) -> "ColumnType | None":
        """What a frame's or a Parquet file's column says of the same column in a text file."""
        if isinstance(dtype, pd.CategoricalDtype):
            return cls.of_levels(dtype.categories, True)
        if isinstance(dtype, pd.StringDtype):
            return cls("text")
        kind = _DTYPE_KINDS.get(getattr(dtype, "kind", ""))
        return None if kind is None else cls(kind, zone=getattr(dtype, "tz", None))


@dataclass(frozen=True)
class Expected:
    """What is known of a table's columns before its file is read."""

    columns: Sequence[str] | None = None
    n_columns: int | None = None
    types: Mapping[str | int, ColumnType] = field(default_factory=dict)  # by name, or else by position
    level_lists: Sequence[Sequence[Any]] = ()  # LightGBM: those of the Categorical columns, in order


def expected_by(model: Any) -> Expected:
    """From a scikit-learn-style estimator, one of its methods, or a function, which reveals nothing."""
    model = getattr(model, "__self__", model)
    names, width = _input_names(model), getattr(model, "n_features_in_", None)
    return Expected(names, width or None, _types(model, names or range(width or 0)), _level_lists(model))


def _members(step: Any) -> list[Any]:
    """The fitted estimators to which a search, calibration or ensemble passes its table unchanged."""
    for name in ("best_estimator_", "_preprocessor"):  # the second is histogram gradient boosting's
        if getattr(step, name, None) is not None:
            return [getattr(step, name)]
    members = [getattr(step, name, None) for name in ("regressor_", "estimator_")]
    members += [one.estimator for one in getattr(step, "calibrated_classifiers_", ())]
    members += [one for _, one in getattr(step, "transformer_list", ())]
    members += list(getattr(step, "estimators_", ()))
    # A forest's or a bag's members get arrays, or only some of the columns.
    names = _input_names(step)
    return [one for one in members if names is not None and _input_names(one) == names]


def _level_lists(step: Any) -> Sequence[Sequence[Any]]:
    if members := _members(step):
        return next(filter(None, map(_level_lists, members)), ())
    return getattr(getattr(step, "booster_", None), "pandas_categorical", None) or ()


def _input_names(step: Any) -> list[str] | None:
    names = getattr(step, "feature_names_in_", getattr(step, "feature_names_", None))
    return None if names is None else real_names(names)


def real_names(names: Any) -> list[str] | None:
    """None for the names that boosting libraries make up for an array's columns."""
    listed = [str(name) for name in names]
    made_up = all(name in (f"Column_{j}", str(j)) for j, name in enumerate(listed))
    return None if made_up else listed


def _types(step: Any, names: Sequence[Any]) -> dict[Any, ColumnType]:
    """The types that the first step to look at each column was fitted on."""
    if members := _members(step):
        return _merged(_types(one, names) for one in members)
    if hasattr(step, "steps"):
        return _types(next((one for _, one in step.steps if not _keeps_types(one, names)), None), names)
    if hasattr(step, "transformers_"):
        return _merged(_types(one, _selected(one, chosen, names)) for _, one, chosen in step.transformers_)
    if len(getattr(step, "categories_", ())) == len(names) > 0:
        return dict(zip(names, map(ColumnType.of_levels, step.categories_), strict=True))
    if hasattr(step, "booster_"):
        return lightgbm_types(step.booster_, names)
    if hasattr(step, "get_booster"):
        return xgboost_types(step.get_booster(), names)
    if hasattr(step, "get_cat_feature_indices"):
        return {names[j]: ColumnType("text", tentative=True) for j in step.get_cat_feature_indices()}
    numeric = any(hasattr(step, fitted) for fitted in ("scale_", "coef_", "coefs_", "feature_importances_"))
    return dict.fromkeys(names, ColumnType("number")) if numeric else {}


def _merged(parts: Iterable[dict[Any, ColumnType]]) -> dict[Any, ColumnType]:
    """Members that were fitted on different folds may each lack a rare level."""
    types: dict[Any, ColumnType] = {}
    for name, new in (pair for part in parts for pair in part.items()):
        old = types.setdefault(name, new)
        if new is not old and new.kind == old.kind:
            types[name] = replace(old, levels=tuple(dict.fromkeys(old.levels + new.levels)))
    return types


def _keeps_types(step: Any, names: Sequence[Any]) -> bool:
    fills_gaps = hasattr(step, "statistics_") and len(step.get_feature_names_out()) == len(names)
    return fills_gaps or step is None or isinstance(step, str)


def _selected(step: Any, chosen: Any, names: Sequence[Any]) -> Sequence[Any]:
    positions = np.asarray(chosen)
    by_position = positions.ndim == 1 and positions.dtype.kind in "bi"
    return np.array(names, dtype=object)[positions].tolist() if by_position else _input_names(step) or []


def lightgbm_types(booster: Any, names: Sequence[Any]) -> dict[Any, ColumnType]:
    """LightGBM records the positions of its Categorical columns, except those of ordered ones."""
    levels = booster.pandas_categorical or []
    listed = booster.model_to_string(num_iteration=1).partition("[categorical_feature: ")[2].partition("]")[0]
    chosen = [names[int(j)] for j in listed.split(",") if j.isdigit()] if levels else []
    numbers = dict.fromkeys(names if len(chosen) == len(levels) else [], ColumnType("number"))
    placed = levels if len(chosen) == len(levels) else [()] * len(chosen)
    return numbers | {name: ColumnType.of_levels(one, True) for name, one in zip(chosen, placed, strict=True)}


def xgboost_types(booster: Any, names: Sequence[Any]) -> dict[Any, ColumnType]:
    """Before 3.1, XGBoost stored no levels. Such a model's categories must be given as their codes."""
    types = dict.fromkeys(names, ColumnType("number"))
    if "c" in (booster.feature_types or ()) and hasattr(booster, "get_categories"):
        stored = booster.get_categories(export_to_arrow=True)
        for name, (_, levels) in zip(names, [] if stored.empty() else stored.to_arrow(), strict=False):
            if levels is not None:
                types[name] = ColumnType.of_levels(levels.to_pylist(), True)
    return types
