"""The native boosters of gradient boosting libraries, which have no scikit-learn interface."""

from typing import Any

from surewhy.models.model import Model


def from_booster(model: Any) -> Model | None:
    if (type(model).__module__.partition(".")[0], type(model).__name__) != ("lightgbm", "Booster"):
        return None
    names = model.feature_name()
    named = names != [f"Column_{j}" for j in range(len(names))]
    return Model(model.predict, "Booster", "prediction", columns=names if named else None)
