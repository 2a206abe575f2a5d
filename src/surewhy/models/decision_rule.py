"""A `Decision` read against one model: which outputs are favourable, and how far others are from that."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from surewhy.arguments import check_between
from surewhy.arrays import AnyArray, Bools, Floats
from surewhy.decision import Decision, range_in_words
from surewhy.errors import InputError, listing
from surewhy.models.model import (
    Model,
    decided_column,
    is_distribution,
    label_cutoff,
    output_in_words,
    target_columns,
    target_label,
)

_FINEST, _COARSEST = 1e-300, 5e-3
_MOST_WHOLE_LABELS = 20


@dataclass(frozen=True)
class DecisionRule:
    """Favourable where `low <= score <= high`, and the class leads or trails the others as `rival` says."""

    decision: Decision | None  # None for a threshold on raw scores, which no Decision states
    label: Any  # the named class, or None for a range
    column: int
    low: float = -math.inf
    high: float = math.inf
    rival: int = 0  # +1: it must beat every other class. -1: some class must beat it
    # For probabilities, what is added to each side of the odds so that 0 and 1 stay finite; else None.
    grain: float | None = None
    complement: bool = False  # the model gives one probability, of the other class
    whole_labels: bool = False  # the model's one number is a class label
    # Where the model's own `predict` has the last word: whether the scores gave its every answer on the data.
    predict: Literal["agrees", "differs"] | None = None
    margin: float = 0.0  # asked of a plan, on the scale of the score
    room: float = 0.0  # asked of a plan, on the scale of `progress`
    competing: range | None = None  # the columns of the named class and its rivals, unless all are

    @property
    def is_probability(self) -> bool:
        return self.grain is not None

    @property
    def names_adverse(self) -> bool:
        return self.decision is not None and self.decision.adverse is not None

    def scores(self, outputs: Floats) -> Floats:
        """The named class's probability, or else the model's number."""
        own = outputs[:, self.column]
        return (own == self.label) * 1.0 if self.whole_labels else 1 - own if self.complement else own

    def by_score(self, outputs: Floats, margin: float = 0.0) -> Bools:
        scores = self.scores(outputs)
        inside = (self.low + margin <= scores) & (scores <= self.high - margin)
        return inside & (self.rival * (scores - self._rival(outputs)) > margin) if self.rival else inside

    def by_label(self, predicted: AnyArray) -> Bools:
        return (predicted == self.label) != self.names_adverse

    def reached(self, outputs: Floats) -> Bools:
        """Whether the scores are good enough for a plan."""
        inside = self.by_score(outputs, self.margin)
        return inside & (self.progress(outputs).min(axis=1) >= 0) if self.room else inside

    def progress(self, outputs: Floats) -> Floats:
        """(n, 2): the distance past the lower edge and short of the upper one, on a near-additive scale."""
        scores = self.link(self.scores(outputs))
        floor = np.maximum(self.low, self._rival(outputs)) if self.rival > 0 else self.low
        ceiling = np.minimum(self.high, self._rival(outputs)) if self.rival < 0 else self.high
        distances = [scores - self.link(floor + self.margin), self.link(ceiling - self.margin) - scores]
        return np.column_stack(distances) - self.room

    def must_rise(self, outputs: Floats) -> Bools:
        """Whether the favourable scores lie above each row's, or their nearer edge below it."""
        return np.less_equal(*self.progress(outputs).T)

    def link(self, scores: Any) -> Any:
        if self.grain is None:
            return scores
        against = np.maximum(1 - scores, 0) + max(self.grain, 1e-17)
        return np.log(np.maximum(scores, 0) + self.grain) - np.log(against)

    @property
    def cutoff(self) -> float | None:
        """The score at which a class's outcome turns, where there is one."""
        edge = self.high if self.names_adverse else self.low
        return (
            None
            if self.label is None or math.isinf(edge) or self.predict == "differs"
            else float(f"{edge:.12g}")
        )

    def describe(self) -> str:
        """The favourable outcome, as what a plan reaches."""
        if self.label is None:
            wanted = (
                f"an output {'of ' * (math.isinf(self.high - self.low))}{range_in_words(self.low, self.high)}"
            )
        elif self.cutoff is None:
            wanted = f"{'another class than' if self.names_adverse else 'class'} {self.label!r}"
        elif self.names_adverse:
            wanted = f"a score for class {self.label!r} below {self.cutoff:g}"
        else:
            wanted = f"class {self.label!r} with a score of at least {self.cutoff:g}"
        return wanted + (f", by a margin of {self.margin:g}" if self.margin else "")

    def following(self, predicted: AnyArray | None, outputs: Floats, model: Model) -> "DecisionRule":
        """With the cut-off that best gives the labels that the model's own `predict` gave."""
        if predicted is None:
            return replace(self, predict=None)
        classes = model.classes or list(range(max(outputs.shape[1], 2)))
        if strangers := set(predicted.tolist()) - set(classes):
            raise InputError(
                f"The model's predict gives {listing(strangers, 3)}, but its scores are of the classes "
                f"{listing(classes)}. State the decision's cutoff, or pass model.predict as the model."
            )
        favourable = self.by_label(predicted)
        rules = [self, self._best_cut(favourable, outputs)]
        errors = [np.count_nonzero(rule.by_score(outputs) != favourable) for rule in rules]
        best = rules[int(np.argmin(errors))]
        seen_both = best is self or 0 < favourable.mean() < 1
        return replace(best, predict="agrees" if min(errors) == 0 and seen_both else "differs")

    def _best_cut(self, favourable: Bools, outputs: Floats) -> "DecisionRule":
        named, scores = favourable != self.names_adverse, self.scores(outputs)
        levels, level_of = np.unique(scores, return_inverse=True)
        errors = np.append(0, np.cumsum(np.bincount(level_of, 2.0 * named - 1)))  # less a constant
        first = int(errors.argmin())  # the lowest level that is of the named class
        if first == len(levels):
            cut = math.nextafter(levels[-1], math.inf)
        else:
            cut = _roundest(levels[first - 1], levels[first]) if first else levels[0]
        span = (-math.inf, math.nextafter(cut, -math.inf)) if self.names_adverse else (cut, math.inf)
        return replace(self, low=float(span[0]), high=float(span[1]), rival=0)

    def _rival(self, outputs: Floats) -> Any:
        """The best score of another class."""
        if outputs.shape[1] <= 2 and self.is_probability and self.low == 0.5:
            return 0.5
        own = self.competing or range(outputs.shape[1])
        others = np.delete(outputs[:, own.start : own.stop], self.column - own.start, axis=1)
        return others.max(axis=1)


def rule_of_decision(decision: Decision, model: Model, outputs: Floats) -> DecisionRule:
    """`outputs` are the model's for some rows of data. Where `predict` is set, call `following` next."""
    column, grain = decided_column(model, decision, outputs.shape[1]), _grain(model, outputs)
    rule = DecisionRule(decision, decision.label, column, *decision.span, grain=grain)
    if decision.is_range:
        return rule
    if outputs.shape[1] == 1 and model.classes is None:
        rule = _for_one_number(rule, outputs)
    if decision.cutoff is not None:
        if not rule.is_probability or model.returns_labels or rule.whole_labels:
            raise InputError(
                f"cutoff={decision.cutoff:g} needs probabilities, but the model gives "
                f"{'labels' if model.returns_labels or rule.whole_labels else 'other scores'}. Leave it out, "
                "or pass a model that gives them."
            )
        return rule
    for own in model.columns_by_output:
        if column in own and len(own) > 1:
            return replace(rule, rival=-1 if rule.names_adverse else 1, competing=own)
    if model.multi_label and outputs.shape[1] > 1:
        cut = label_cutoff(model)
        return replace(rule, high=cut) if rule.names_adverse else replace(rule, low=math.nextafter(cut, 1))
    multi_label = outputs.shape[1] > 1 and grain is not None and not is_distribution(outputs)
    rule = replace(rule, predict="agrees" if model.predict and not multi_label else None)
    if not (multi_label or outputs.shape[1] == 1 or (outputs.shape[1] == 2 and grain is not None)):
        return replace(rule, rival=-1 if rule.names_adverse else 1)
    if rule.names_adverse:
        return replace(rule, high=math.nextafter(0.5, 0))
    # At one half, classifiers break a tie their own way, so a tie is not counted as a win.
    return replace(rule, low=0.5, rival=int(outputs.shape[1] == 2 and not multi_label))


def rule_of_target(target: Any, threshold: float | None, model: Model, outputs: Floats) -> DecisionRule:
    """The same for the `target` and `threshold` of a search for plans."""
    one_number = outputs.shape[1] == 1 and model.classes is None
    if target is None:
        raise missing_decision("decision or target must say which outcome is wanted.", model, outputs)
    if isinstance(target, tuple | list):
        if len(target) != 2 or threshold is not None:
            raise InputError(
                f"target={target!r}: give one class, or a range (low, high) without a threshold."
            )
        low, high = (
            None if end in (None, math.inf, -math.inf) else check_between("target", end, -math.inf)
            for end in target
        )
        if (low, high) == (None, None) or (low is not None and high is not None and low > high):
            raise InputError(
                f"target={target!r} leaves nothing to aim at. Give (low, high) with low below high and at "
                "least one end set."
            )
        return rule_of_decision(Decision(at_least=low, at_most=high), model, outputs)
    column = 0 if one_number else int(target_columns(model, target, outputs[:1])[0, 0])
    label = target if one_number else target_label(model, column)
    if threshold is not None:
        threshold = check_between("threshold", threshold, -math.inf)
        if one_number and target == 1 and _grain(model, outputs) is None:
            return rule_of_decision(Decision(at_least=threshold), model, outputs)
        if not one_number and (_grain(model, outputs) is None or model.returns_labels):
            return DecisionRule(None, label, column, threshold, grain=_grain(model, outputs))
        if not 0 < threshold <= 1:
            raise InputError(f"threshold={threshold:g} is not a probability that can be aimed at.")
    return rule_of_decision(Decision(favourable=label, cutoff=threshold), model, outputs)


def missing_decision(message: str, model: Model, outputs: Floats) -> InputError:
    """Nothing in a model tells whether its class 1 is "repaid" or "defaulted"."""
    if model.classes is None and outputs.shape[1] == 1 and _grain(model, outputs) is None:
        return InputError(
            f"{message} The model returns one number: give a range, as in Decision(at_least=100)."
        )
    classes = list(model.classes or range(max(outputs.shape[1], 2)))
    return InputError(
        f"{message} The model's classes are {listing(classes)}: name one, as in Decision(favourable=...)."
    )


def with_margin(rule: DecisionRule, margin: float) -> DecisionRule:
    margin = 0.0 if margin == 0 else check_between("margin", margin)
    low, high = (
        (max(rule.low, 0), min(rule.high, 1))
        if rule.is_probability and rule.label is not None
        else (rule.low, rule.high)
    )
    if (rule.low + margin > rule.high - margin) or low + margin > high:
        raise InputError(f"margin={margin:g} leaves nothing to aim at, for {rule.describe()}. Lower it.")
    return replace(rule, margin=margin)


def _for_one_number(rule: DecisionRule, outputs: Floats) -> DecisionRule:
    """It is the probability of class 1, or else itself a label."""
    if 0 <= outputs.min() <= outputs.max() <= 1 and rule.label in (0, 1):
        return replace(rule, complement=rule.label == 0, grain=_half_a_vote(outputs))
    seen = np.unique(outputs)
    if rule.label in seen and len(seen) <= _MOST_WHOLE_LABELS and not (seen % 1).any():
        return replace(rule, whole_labels=True, grain=_COARSEST)
    raise InputError(
        f"The class {rule.label!r} is named, but the model returns one number, "
        f"from {seen[0]:g} to {seen[-1]:g}, that is not a probability of it. "
        "Give a range, such as Decision(at_least=100) or target=(100, None)."
    )


def _grain(model: Model, outputs: Floats) -> float | None:
    """None unless the outputs are probabilities."""
    if model.is_regressor or not 0 <= outputs.min() <= outputs.max() <= 1:
        return None
    probable = (
        outputs.shape[1] == 1 or model.scale in ("probability", "label indicator") or is_distribution(outputs)
    )
    return _half_a_vote(outputs) if probable else None


def _half_a_vote(probabilities: Floats) -> float:
    """For a model that gives exact zeros, such as a forest. A smooth one keeps every digit."""
    if probabilities.min() > 0:
        return _FINEST
    return float(np.clip(probabilities.min(where=probabilities > 0, initial=1) / 2, _FINEST, _COARSEST))


def _roundest(below: float, above: float) -> float:
    """The number with the fewest digits that is over `below` and at most `above`."""
    middle = (below + above) / 2
    return next((cut for digits in range(1, 17) if below < (cut := round(middle, digits)) <= above), above)


def score_name(model: Model, rule: DecisionRule) -> str:
    label = rule.label if rule.label is not None or model.classes is None else model.classes[rule.column]
    if model.returns_labels or rule.whole_labels:
        return f"indicator of class {label!r}"
    if model.output_names:
        return output_in_words(model, rule.column)
    scale = "probability" if rule.is_probability and label is not None else model.scale
    return scale if label is None else f"{scale} of class {label!r}"
