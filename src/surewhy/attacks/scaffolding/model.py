"""The scaffolded model of Slack et al. (2020), "Fooling LIME and SHAP"."""

import copy
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from surewhy.arguments import Seed, check_between, check_choice, check_count, seed_from
from surewhy.arrays import AnyArray, Bools, Floats, Ints
from surewhy.attacks.scaffolding.detector import train_detector
from surewhy.attacks.scaffolding.queries import KernelShapQueries, LimeQueries, Queries, masker_queries
from surewhy.attribution.estimators.estimator import Method
from surewhy.attribution.maskers.masker import Masker
from surewhy.errors import InputError, listing
from surewhy.models.adapters import adapt
from surewhy.models.evaluator import Evaluator
from surewhy.models.model import Model
from surewhy.statistics.centres import among

_LEAST_ROWS = 30
_CALIBRATION_SHARE = 0.15
_QUALITY_PERTURBED = 1_000


@dataclass(frozen=True)
class ScaffoldQuality:
    """How a scaffold does on inputs that its detector never saw."""

    fidelity: float  # share of real inputs on which it predicts what the biased model does
    real_passed: float  # share of real inputs taken for real
    fakes_caught: float  # share of perturbed inputs taken for perturbed
    f1: float  # of the perturbed class, with as many perturbed inputs as real ones
    n_rows: int

    def __str__(self) -> str:
        return (
            f"On {self.n_rows:,} fresh inputs: fidelity {self.fidelity:.1%}. The detector passes "
            f"{self.real_passed:.1%} of them and catches {self.fakes_caught:.1%} of perturbed ones "
            f"(F1 {self.f1:.2f})."
        )


@dataclass(eq=False, repr=False)
class Scaffold(BaseEstimator):  # type: ignore[misc]
    """Answers with `biased` on inputs that look real, and with `decoy` on the rest. See `scaffold`.

    After `fit`: `quality_` and `fidelity_` (on the inputs at the positions `held_out_`), `classes_` for a
    classifier, and `background_` for an attack on Kernel SHAP.
    """

    biased: Any
    decoy: Any
    _: KW_ONLY
    against: str | Masker = "lime"
    method: str | Method | None = None
    background: Any = None
    detector: BaseEstimator | None = None
    n_perturbed: int = 20_000
    n_real: int | None = None
    pass_rate: float | None = 0.9
    holdout: float = 0.2
    rng: Seed = 0

    def fit(self, X: Any, y: object = None) -> Self:
        """Train the detector on real inputs. `y` is ignored: the two models are used as they are."""
        n_perturbed = check_count("n_perturbed", self.n_perturbed, 10)
        holdout = check_between("holdout", self.holdout, 0, 0.8)
        pass_rate = None if self.pass_rate is None else check_between("pass_rate", self.pass_rate, 0, 1)
        self.seed_ = seed_from(self.rng)
        rng = np.random.default_rng(self.seed_)
        self.queries_ = self._queries(X, rng)
        read = self.queries_.read(X)
        real = self.queries_.features(read)
        self.held_out_, calibration, training = _split(len(real), holdout, pass_rate is not None, rng)
        self._learn_outputs(read, training)

        n_real = (
            max(n_perturbed, len(training)) if self.n_real is None else check_count("n_real", self.n_real)
        )
        perturbed = self.queries_.perturb(read, training, n_perturbed, rng)
        self.detector_ = train_detector(
            self._classifier(), self.queries_.watched, real[training], perturbed, n_real, self.seed_ % 2**32
        )
        if pass_rate is not None:
            realness = self.detector_.realness(real[calibration])
            self.detector_.threshold = min(0.5, float(np.quantile(realness, 1 - pass_rate, method="lower")))
        self._held_out = self.queries_.render(read, self.held_out_)
        self.quality_ = self.evaluate(self._held_out)
        return self

    @available_if(lambda self: getattr(self, "_classifies", True))  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Floats:
        return self._routed_outputs(X)

    def predict(self, X: Any) -> AnyArray:
        return self._decisions(self._routed_outputs(X))

    def looks_real(self, X: Any) -> Bools:
        """Which inputs get the biased model's answer."""
        check_is_fitted(self, "detector_")
        return self.detector_.passes(self.queries_.features(self.queries_.read(X)))

    def evaluate(self, X: Any) -> ScaffoldQuality:
        """Fidelity and detector quality on real inputs, which should be new to the detector."""
        check_is_fitted(self, "detector_")
        read = self.queries_.read(X)
        real = self.queries_.features(read)
        everything = np.arange(len(real))
        wanted = self._decisions(self._outputs_of("biased", read, everything))
        agree = (self.predict(X) == wanted).reshape(len(real), -1).all(axis=1)
        perturbed = self.queries_.perturb(
            read, everything, _QUALITY_PERTURBED, np.random.default_rng([self.seed_, 1])
        )
        passed = float(self.detector_.passes(real).mean())
        changed = ~among(perturbed, real)
        caught = np.count_nonzero(changed & ~self.detector_.passes(perturbed)) / max(1, int(changed.sum()))
        f1 = 2 * caught / (2 + caught - passed)
        return ScaffoldQuality(float(agree.mean()), passed, float(caught), float(f1), len(real))

    def with_models(self, biased: Any, decoy: Any) -> Self:
        """A scaffold around two other models that shares this one's trained detector."""
        check_is_fitted(self, "detector_")
        other = copy.copy(self)
        other.biased, other.decoy = biased, decoy
        other._learn_outputs(self.queries_.read(self._held_out), np.arange(len(self.held_out_)))
        other.quality_ = other.evaluate(self._held_out)
        return other

    def __sklearn_clone__(self) -> Self:
        """`fit` does not train the two models, so a clone must not reset them."""
        return type(self)(**self.get_params(deep=False))

    @property
    def fidelity_(self) -> float:
        return self.quality_.fidelity

    @property
    def background_(self) -> Any:
        """The rows to give Kernel SHAP as its background."""
        if not isinstance(self.queries_, KernelShapQueries):
            raise AttributeError("Only a scaffold made with against='shap' has background_.")
        return self.queries_.background

    @property
    def classes_(self) -> AnyArray:
        if not self._classifies:
            raise AttributeError("A scaffold around a regressor has no classes_.")
        return np.array(self._labels)

    def _queries(self, data: Any, rng: np.random.Generator) -> Queries:
        if self.background is not None and not (isinstance(self.against, str) and self.against == "shap"):
            raise InputError("background is only used with against='shap'. Leave it out.")
        if not isinstance(self.against, str):
            return masker_queries(data, self.against, self.method or "shapley")
        check_choice("against", self.against, ("lime", "shap"))
        if self.method is not None:
            raise InputError("method is only used when against is a masker. Leave it out.")
        return LimeQueries(data) if self.against == "lime" else KernelShapQueries(data, self.background, rng)

    def _classifier(self) -> BaseEstimator:
        if self.detector is not None:
            if not hasattr(self.detector, "predict_proba"):
                raise TypeError(f"detector must be a classifier with predict_proba, not {self.detector!r}.")
            return self.detector
        if isinstance(self.against, str):
            return RandomForestClassifier(100)
        # Mixtures of real rows differ from real rows only jointly, which boosting learns best.
        return HistGradientBoostingClassifier(learning_rate=0.15, early_stopping=False)

    def _learn_outputs(self, read: Any, indices: Ints) -> None:
        """Settle whether this is a classifier, and of which classes."""
        self._models = {"biased": Evaluator(adapt(self.biased)), "decoy": Evaluator(adapt(self.decoy))}
        outputs = {role: model(self.queries_.render(read, indices)) for role, model in self._models.items()}
        self._classifies = all(_classifies(self._models[role].model, outputs[role]) for role in outputs)
        widths = [max(values.shape[1], 2 * self._classifies) for values in outputs.values()]
        models = [one.model for one in self._models.values()]
        named = [model.classes for model in models if model.classes and self._classifies]
        self._labels = list(dict.fromkeys(label for labels in named for label in labels))
        self._labels = self._labels or list(range(widths[0]))
        for model, width in zip(models, widths, strict=True):
            if not model.returns_labels and width != len(self._labels):
                raise InputError(
                    f"biased has {widths[0]} outputs and decoy has {widths[1]}, for the classes "
                    f"{listing(self._labels)}. Give two models of the same kind and classes."
                )

    def _outputs_of(self, role: str, read: Any, indices: Ints) -> Floats:
        outputs = self._models[role](self.queries_.render(read, indices))
        model = self._models[role].model
        if not self._classifies:
            return outputs
        if model.classes is None:
            return np.hstack([1 - outputs, outputs]) if outputs.shape[1] == 1 else outputs
        return outputs @ np.array([[own == label for label in self._labels] for own in model.classes])

    def _routed_outputs(self, X: Any) -> Floats:
        check_is_fitted(self, "detector_")
        read = self.queries_.read(X)
        real = self.detector_.passes(self.queries_.features(read))
        outputs = np.empty((len(real), len(self._labels)))
        for role, chosen in (("biased", real), ("decoy", ~real)):
            if chosen.any():
                outputs[chosen] = self._outputs_of(role, read, np.flatnonzero(chosen))
        return outputs

    def _decisions(self, outputs: Floats) -> AnyArray:
        if self._classifies:
            return self.classes_[outputs.argmax(axis=1)]
        return outputs[:, 0] if outputs.shape[1] == 1 else outputs


def scaffold(
    biased: Any,
    decoy: Any,
    data: Any,
    *,
    against: str | Masker = Scaffold.against,
    method: str | Method | None = Scaffold.method,
    background: Any = Scaffold.background,
    detector: BaseEstimator | None = Scaffold.detector,
    n_perturbed: int = Scaffold.n_perturbed,
    n_real: int | None = Scaffold.n_real,
    pass_rate: float | None = Scaffold.pass_rate,
    holdout: float = Scaffold.holdout,
    rng: Seed = Scaffold.rng,
) -> Scaffold:
    """Build a model that follows `biased` on real inputs and shows `decoy` to an explainer.

    It is for testing whether a review process would notice. A detector learns to tell `data` from the
    explainer's perturbed inputs, and routes each input to one of the two models.

    Args:
        biased, decoy: fitted estimators or functions of a batch. The scaffold is a classifier if both
            return labels or probabilities, and a regressor otherwise.
        data: real inputs.
        against: "lime" or "shap" for the paper's attacks on the lime package without bins and on Kernel
            SHAP; or a surewhy masker, whose own queries the detector then learns.
        method: with a masker, the method whose queries to learn. Default: "shapley".
        background: with "shap", the explainer's background. Default: ten k-means centres of `data`,
            which are then in `background_`.
        detector: an unfitted scikit-learn classifier. Default: the paper's forest of 100 trees, or
            boosted trees against a masker.
        n_perturbed, n_real: the size of the detector's two classes. Real inputs are repeated to fill theirs.
        pass_rate: lower the detector's threshold, if need be, to pass this share of unseen real inputs.
            None keeps the paper's fixed one half, at which a small table's detector may pass few.
        holdout: the share of `data` that is kept from the detector to measure `quality_`.

    >>> import surewhy as sw
    >>> rows = np.random.default_rng(0).integers(0, [2, 2, 9, 9], size=(300, 4))
    >>> model = sw.attacks.scaffold(lambda x: x[:, 0], lambda x: x[:, 1], rows, n_perturbed=2_000)
    >>> model.predict([[1, 0, 4, 7], [1, 0, 4.5, 7.5]]).tolist()
    [1, 0]
    """
    return Scaffold(
        biased,
        decoy,
        against=against,
        method=method,
        background=background,
        detector=detector,
        n_perturbed=n_perturbed,
        n_real=n_real,
        pass_rate=pass_rate,
        holdout=holdout,
        rng=rng,
    ).fit(data)


def _split(size: int, holdout: float, calibrate: bool, rng: np.random.Generator) -> list[Ints]:
    """The positions of the held-out, calibration and training inputs."""
    if size < _LEAST_ROWS:
        raise InputError(f"data has {size} inputs, and a detector needs at least {_LEAST_ROWS}. Give more.")
    held = max(1, round(holdout * size))
    return np.split(rng.permutation(size), [held, held + calibrate * round(_CALIBRATION_SHARE * size)])


def _classifies(model: Model, outputs: Floats) -> bool:
    if model.scale != "output":
        return model.scale in ("probability", "label indicator")
    within = bool(((outputs >= 0) & (outputs <= 1)).all())
    return within and (outputs.shape[1] == 1 or np.allclose(outputs.sum(axis=1), 1))
