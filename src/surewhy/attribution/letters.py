"""Find each adverse row's principal reasons: its strongest pushes towards that outcome."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from surewhy.arguments import check_choice, check_count
from surewhy.arrays import Bools, Floats, Ints
from surewhy.attribution.engine.background_outputs import ScoredBackground
from surewhy.attribution.engine.links import LINKS, apply_link
from surewhy.attribution.engine.request import ExplainOptions, Request
from surewhy.attribution.engine.run import explain_all
from surewhy.attribution.engine.stopping import LetterGoal
from surewhy.attribution.estimators.shapley import Shapley
from surewhy.attribution.maskers.table import BoundTable, Donors
from surewhy.caching import Kept
from surewhy.decision import Decision
from surewhy.errors import InputError
from surewhy.models.decision_rule import DecisionRule, rule_of_decision, score_name
from surewhy.models.evaluator import Evaluator
from surewhy.models.model import Model, as_numpy, few_classes, target_label
from surewhy.results.explanation import Explanation
from surewhy.results.explanations import Explanations
from surewhy.results.provenance import Fingerprint, versions
from surewhy.results.reason_codes import (
    GivenCodes,
    ReasonCode,
    assign_codes,
    check_all_worded,
    read_codes,
    with_feature_names,
)
from surewhy.results.reasons import Letter, Reasons
from surewhy.results.rows import RowIds

REFERENCES = ("all", "approved", "cutoff")
_EVIDENCE = 1_000  # rows from which a model's own cut-off is read
_NEAR_SHARE, _LEAST_NEAR = 0.1, 50  # of the approved
_MIXES = 200
_CLEARLY_LESS = 0.8


@dataclass(frozen=True)
class LetterOptions:
    """As `surewhy.reasons` describes them."""

    k: int
    reference: str
    codes: tuple[ReasonCode, ...]
    strict: bool
    protected: Any

    @classmethod
    def checked(cls, k: int, reference: str, codes: GivenCodes, strict: bool, protected: Any) -> Self:
        check_choice("reference", reference, REFERENCES)
        check_choice("strict", strict, (False, True))
        return cls(check_count("k", k), reference, read_codes(codes), strict, protected)


class LetterWriter:
    """For one request. `kept` holds on to what depends only on the model and its background."""

    def __init__(self, bound: BoundTable, scored: ScoredBackground, decision: Decision, kept: Kept) -> None:
        self.bound, self.scored, self.decision, self._kept = bound, scored, decision, kept
        self.evaluator, self.data = Evaluator(scored.model), bound.donors.table.codes
        self.rule = rule_of_decision(decision, scored.model, scored.outputs)
        if self.rule.predict:
            some = np.random.default_rng(0).permutation(len(self.data))[:_EVIDENCE]
            predicted = kept(
                ("predicted", 0, len(some)),
                partial(self.evaluator.predict_rows, bound.schema, self.data[some]),
            )
            self.rule = self.rule.following(predicted, scored.outputs[some], scored.model)

    def write(self, ids: RowIds, wanted: LetterOptions, options: ExplainOptions) -> Reasons:
        bound, rule, names = self.bound, self.rule, self.bound.donors.names
        wanted = replace(wanted, codes=with_feature_names(wanted.codes, bound.schema.names))
        if wanted.strict:
            check_all_worded(wanted.codes, names)
        protected = tuple(names[j] for j in bound.donors.positions(wanted.protected, "protected"))
        link = options.link or self._kept(("link", rule.column), self._additive_link)
        options = replace(options, method=Shapley(), link=link, decision=None, top=None)
        outputs = self.evaluator.on_rows(bound.schema, bound.rows)
        model, scores = self.evaluator.model, rule.scores(outputs)
        predicted = self.evaluator.predict_rows(bound.schema, bound.rows) if rule.predict else None
        by_score = rule.by_score(outputs)
        adverse = ~(by_score if predicted is None else rule.by_label(predicted))
        # A good score explains no denial. Where `predict` overrules one, that decision itself is explained.
        overruled = self._overruled(outputs)
        harms = np.where(overruled, 0, np.where(rule.must_rise(outputs) != rule.complement, -1, 1))
        letters = [
            Letter(
                ids.values[i] if ids.values else i,
                float(scores[i]),
                bool(adverse[i]),
                (),
                bound.values(i),
                None if predicted is None else predicted[i],
            )
            for i in range(len(bound))
        ]
        # An applicant who beats the average in every way has reasons only beside those who were approved.
        for reference in dict.fromkeys([wanted.reference, "cutoff"]):
            unexplained = adverse & [not letter.reasons for letter in letters]
            if reference != wanted.reference and not (unexplained.any() and self._approved().any()):
                break
            for harm in np.unique(harms[unexplained]).tolist():
                rows = np.flatnonzero(unexplained & (harms == harm))
                for i, row in zip(rows, self._explain(rows, harm, reference, wanted, options), strict=True):
                    letters[i] = _with_reasons(letters[i], row, harm or 1, wanted, protected, reference)
        shared = Fingerprint.of_rows(model, bound.schema, self.data, self.scored.outputs[: _EVIDENCE // 2])
        own = Fingerprint.of_rows(model, bound.schema, bound.rows, outputs)
        return Reasons(
            rows=tuple(letters),
            decision=self.decision,
            score_name=score_name(model, rule),
            cutoff=None if model.returns_labels or rule.whole_labels else rule.cutoff,
            link=link,
            reference=wanted.reference,
            k=wanted.k,
            codes=wanted.codes,
            protected=protected,
            feature_names=names,
            classes=few_classes(model),
            model=model.name,
            confidence=options.confidence,
            seed=options.rng,
            versions=versions(model, bound.schema),
            fingerprint=shared + own,
            index_names=ids.names,
        )

    def _explain(
        self, rows: Ints, harm: int, reference: str, wanted: LetterOptions, options: ExplainOptions
    ) -> Explanations:
        """`harm` is the sign of adverse attributions, or 0 to explain whether the outcome is adverse."""
        key = (self.decision, reference) if harm == 0 or reference != "all" else None
        donors, scored = self._kept(
            ("reference", key, harm == 0), partial(self._reference, reference, harm == 0)
        )
        target = target_label(scored.model, self.rule.column) if harm else None
        goal = LetterGoal(
            wanted.k, harm or 1, assign_codes(wanted.codes, donors.names)[0], options.confidence
        )
        options = replace(options, letter=goal, target=target, link=options.link if harm else "identity")
        bound = BoundTable(self.bound.schema, donors, self.bound.rows[rows])
        return explain_all(Request(bound, Evaluator(scored.model), scored, options), "Table")

    def _reference(self, reference: str, of_decision: bool) -> tuple[Donors, ScoredBackground]:
        donors, scored = self.bound.donors, self.scored
        if of_decision:
            model = scored.model
            function = partial(_is_adverse, model.predict or model.function, self.rule)
            adverse = Model(function, model.name, "adverse outcome", batch_size=model.batch_size, n_outputs=1)
            scored = ScoredBackground(adverse, ~self._approved()[:, None] * 1.0)
        if reference == "all":
            return donors, scored
        if not len(rows := np.flatnonzero(self._approved())):
            raise InputError(
                f"reference={reference!r}, but no row of the background is favourable. Give some."
            )
        if reference == "cutoff":
            distances = self.rule.progress(self.scored.outputs[rows]).min(axis=1)
            count = min(max(int(_NEAR_SHARE * len(rows)), _LEAST_NEAR), len(rows))
            rows = rows[distances <= np.sort(distances)[count - 1]]
        return donors.among(rows), scored.among(rows)

    def _approved(self) -> Bools:
        """Per row of the background."""
        if not self.rule.predict:
            return self.rule.by_score(self.scored.outputs)
        predict = partial(self.evaluator.predict_rows, self.bound.schema, self.data)
        return self.rule.by_label(self._kept("all predicted", predict))

    def _overruled(self, outputs: Floats) -> Bools:
        """Rows whose scores cannot be why they are denied: the scores are good, or only labels."""
        rule = self.rule
        if rule.whole_labels or not rule.predict:
            return np.full(len(outputs), rule.whole_labels)
        # The cut-off is known only to lie below the worst favourable score.
        known = rule.progress(self.scored.outputs).min(axis=1)
        return rule.by_score(outputs) & (
            rule.progress(outputs).min(axis=1) >= np.quantile(known[known >= 0], 0.01)
            if (known >= 0).any()
            else True
        )

    def _additive_link(self) -> str:
        """The scale on which the model comes closer to a sum of its features' effects."""
        model, own = self.scored.model, self.scored.outputs[:, self.rule.column]
        if not self.rule.is_probability or self.rule.whole_labels or model.returns_labels:
            return "identity"
        if model.adds_up_on or np.isin(own, (0, 1)).mean() > 0.01:
            return model.adds_up_on or "identity"
        # For a sum, two rows' outputs add up to those of the two rows made by swapping some features.
        rng, donors = np.random.default_rng(0), self.bound.donors
        a, b = rng.integers(len(self.data), size=(2, _MIXES))
        swapped = (rng.random((_MIXES, len(donors))) < 0.5)[:, donors.of_column]
        mixes = np.vstack(
            [np.where(swapped, self.data[a], self.data[b]), np.where(swapped, self.data[b], self.data[a])]
        )
        mixed = self.evaluator.on_rows(self.bound.schema, mixes)[:, self.rule.column]
        four = np.vstack([own[a], own[b], mixed.reshape(2, -1)])
        if not 0 <= four.min() <= four.max() <= 1:
            return "identity"
        linked = [apply_link(link, four) for link in LINKS]
        plain, logit = (np.abs([1, 1, -1, -1] @ one).mean() / (one.std() or 1) for one in linked)
        return "identity" if plain <= _CLEARLY_LESS * logit else "logit"


def _is_adverse(predict: Callable[[Any], Any], rule: DecisionRule, batch: Any) -> Bools:
    return ~rule.by_label(as_numpy(predict(batch)).ravel().astype(object))


def _with_reasons(
    letter: Letter,
    row: Explanation,
    sign: int,
    wanted: LetterOptions,
    protected: tuple[str, ...],
    reference: str,
) -> Letter:
    reasons = row.ranked_reasons(wanted.k, sign, wanted.codes, for_letter=True)
    for reason in reasons if wanted.strict else ():
        if reason.text == row.conditions[row.feature_names.index(reason.feature)]:
            raise InputError(
                f"strict: a missing {reason.feature!r} is a reason, and its code has no wording for that. "
                "Give it one under missing."
            )
    reason_of = assign_codes(wanted.codes, row.feature_names)[0]
    marginal = row.pushes(sign, reason_of, for_letter=True).marginal(wanted.k)[reason_of]
    return replace(
        letter,
        reasons=tuple(
            replace(one, protected=tuple(name for name in one.features if name in protected))
            for one in reasons
        ),
        reference=reference,
        explanation=row,
        settled=row.status != "budget_exhausted",
        marginal=tuple(row.feature_names[j] for j in np.flatnonzero(marginal)),
    )
