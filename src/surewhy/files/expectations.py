"""What a fitted model reveals about the table it takes. A text file leaves much of that open."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import tzinfo
from functools import partial
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from surewhy.arrays import Floats
from surewhy.models.named_columns import real_names
from surewhy.tables.columns import is_missing

CellType: TypeAlias = Literal["number", "text", "boolean", "date"]

_DTYPE_KINDS: dict[str, CellType] = {"i": "number", "u": "number", "f": "number", "b": "boolean", "M": "date"}
STRANGER = "a category that no model was fitted on"


@dataclass(frozen=True)
class ColumnType:
    """The type that a column of a file is read as."""

    kind: CellType
    levels: tuple[Any, ...] = ()  # the values that the model was fitted on
    categorical: bool = False  # it must arrive as a pandas Categorical
    zone: tzinfo | None = None  # of dates that carry one; UTC by default
    tentative: bool = False  # the model takes any labels, so what the files plainly hold comes first
    knows: Callable[[str], bool] | None = None  # for a model that can tell its levels but not list them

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
class FittedRange:
    """The numbers that LightGBM saw in a column. It records none for a column that it cannot split."""

    low: float | None = None
    high: float | None = None
    categorical: bool = False

    @classmethod
    def read(cls, info: str) -> "FittedRange":
        """From "none", "[low:high]", or the categories with colons between them and -1 for the rest."""
        if info == "none":
            return cls()
        numbers = [float(one) for one in info.strip("[]").split(":")]
        categorical = not info.startswith("[")
        return cls(0 if categorical else min(numbers), max(numbers), categorical)

    def holds(self, number: float) -> bool:
        return self.low is None or self.high is None or self.low <= number <= self.high

    def could_be_codes(self, n_levels: int) -> bool:
        return all(end is None or (0 <= end < n_levels and end % 1 == 0) for end in (self.low, self.high))


@dataclass(frozen=True)
class LevelLists:
    """What LightGBM records of its Categorical columns."""

    lists: Sequence[Sequence[Any]]  # their levels, in the columns' order
    ranges: Sequence[FittedRange]  # of all the columns


@dataclass(frozen=True)
class Expected:
    """What is known of a table's columns before its file is read."""

    columns: Sequence[str] | None = None
    n_columns: int | None = None
    types: Mapping[str | int, ColumnType] = field(default_factory=dict)  # by name, or else by position
    level_lists: LevelLists | None = None
    stored_name: Callable[[str], str] | None = None  # how `columns` came from the names that the user knows
    try_rows: Callable[[pd.DataFrame], Floats | None] | None = None  # the outputs, unless the model fails


def expected_by(model: Any) -> Expected:
    """From an estimator or a booster, one of its methods, or a function, which reveals nothing."""
    model = getattr(model, "__self__", model)
    names, width = _input_names(model), _n_inputs(model)
    return Expected(names, width, _types(model, names or range(width or 0)), _level_lists(model))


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


def _level_lists(step: Any) -> LevelLists | None:
    if members := _members(step):
        return next(filter(None, map(_level_lists, members)), None)
    if hasattr(step, "steps"):
        return _level_lists(_first_to_look(step, _input_names(step) or ()))
    booster = getattr(step, "booster_", step)
    if not getattr(booster, "pandas_categorical", None):
        return None
    infos = booster.model_to_string(num_iteration=1).partition("\nfeature_infos=")[2].partition("\n")[0]
    return LevelLists(booster.pandas_categorical, list(map(FittedRange.read, infos.split())))


def _input_names(step: Any) -> list[str] | None:
    if _is_lightgbm_booster(step):
        return real_names(step.feature_name())
    if _is_xgboost_booster(step):
        return real_names(step.feature_names or ())
    names = getattr(step, "feature_names_in_", getattr(step, "feature_names_", None))
    return None if names is None else real_names(names)


def _n_inputs(model: Any) -> int | None:
    if _is_lightgbm_booster(model):
        return model.num_feature()
    if _is_xgboost_booster(model):
        return model.num_features()
    # A CatBoost model that was loaded from a file counts 0.
    names = getattr(model, "feature_names_", None)
    return getattr(model, "n_features_in_", None) or (None if names is None else len(names))


def _is_lightgbm_booster(step: Any) -> bool:
    return hasattr(step, "model_to_string")


def _is_xgboost_booster(step: Any) -> bool:
    return hasattr(step, "inplace_predict")


def _types(step: Any, names: Sequence[Any]) -> dict[Any, ColumnType]:
    """The types that the first step to look at each column was fitted on."""
    if members := _members(step):
        return _merged(_types(one, names) for one in members)
    if hasattr(step, "steps"):
        first = _first_to_look(step, names)
        types = _types(first, names)
        # Missing values are then an earlier step's to fill, and must not become texts for CatBoost's sake.
        return (
            types if first is step.steps[0][1] else {k: replace(one, knows=None) for k, one in types.items()}
        )
    if hasattr(step, "transformers_"):
        return _merged(_types(one, _selected(one, chosen, names)) for _, one, chosen in step.transformers_)
    if len(getattr(step, "categories_", ())) == len(names) > 0:
        return dict(zip(names, map(ColumnType.of_levels, step.categories_), strict=True))
    if hasattr(step, "get_booster") or _is_xgboost_booster(step):
        return _xgboost_types(step.get_booster() if hasattr(step, "get_booster") else step, names)
    if hasattr(step, "get_cat_feature_indices"):
        return _catboost_types(step, names)
    numeric = any(hasattr(step, fitted) for fitted in ("scale_", "coef_", "coefs_", "feature_importances_"))
    numeric |= _is_lightgbm_booster(step)  # its level lists then show which columns are Categorical
    return dict.fromkeys(names, ColumnType("number")) if numeric else {}


def _merged(parts: Iterable[dict[Any, ColumnType]]) -> dict[Any, ColumnType]:
    """Members that were fitted on different folds may each lack a rare level."""
    types: dict[Any, ColumnType] = {}
    for name, new in (pair for part in parts for pair in part.items()):
        old = types.setdefault(name, new)
        if new is not old and new.kind == old.kind:
            types[name] = replace(old, levels=tuple(dict.fromkeys(old.levels + new.levels)))
    return types


def _first_to_look(pipeline: Any, names: Sequence[Any]) -> Any:
    return next((one for _, one in pipeline.steps if not _keeps_types(one, names)), None)


def _keeps_types(step: Any, names: Sequence[Any]) -> bool:
    fills_gaps = hasattr(step, "statistics_") and len(step.get_feature_names_out()) == len(names)
    return fills_gaps or step is None or isinstance(step, str)


def _selected(step: Any, chosen: Any, names: Sequence[Any]) -> Sequence[Any]:
    positions = np.asarray(chosen)
    by_position = positions.ndim == 1 and positions.dtype.kind in "bi"
    return np.array(names, dtype=object)[positions].tolist() if by_position else _input_names(step) or []


def _catboost_types(model: Any, names: Sequence[Any]) -> dict[Any, ColumnType]:
    categorical, free_text = model.get_cat_feature_indices(), model.get_text_feature_indices()
    types = dict.fromkeys(names, ColumnType("number")) | {names[j]: ColumnType("text") for j in free_text}
    strangers = [STRANGER if j in (*categorical, *free_text) else 0.0 for j in range(len(names))]
    for j in categorical:
        types[names[j]] = ColumnType(
            "text", tentative=True, knows=partial(_catboost_knows, model, strangers, j)
        )
    return types


def _catboost_knows(model: Any, strangers: list[Any], j: int, text: str) -> bool:
    """CatBoost stores only hashes. A category that it knows reaches other leaves than a stranger does."""
    leaves = model.calc_leaf_indexes([strangers, [*strangers[:j], text, *strangers[j + 1 :]]], thread_count=1)
    return bool((leaves[0] != leaves[1]).any())


def _xgboost_types(booster: Any, names: Sequence[Any]) -> dict[Any, ColumnType]:
    """Before 3.1, XGBoost stored no levels. Such a model's categories must be given as their codes."""
    types = dict.fromkeys(names, ColumnType("number"))
    if "c" in (booster.feature_types or ()) and hasattr(booster, "get_categories"):
        stored = booster.get_categories(export_to_arrow=True)
        for name, (_, levels) in zip(names, [] if stored.empty() else stored.to_arrow(), strict=False):
            if levels is not None:
                types[name] = ColumnType.of_levels(levels.to_pylist(), True)
    return types
