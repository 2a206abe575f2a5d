"""Find each adverse row's principal reasons: its strongest pushes towards that outcome."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from surewhy.arguments import check_choice, check_count
from surewhy.arrays import Bools, Floats, Ints
from surewhy.attribution.engine.background_outputs import ScoredBackground
from surewhy.attribution.engine.links import LINKS, apply_link
from surewhy.attribution.engine.read_model import read_for
from surewhy.attribution.engine.request import ExplainOptions, Request
from surewhy.attribution.engine.run import explain_rows
from surewhy.attribution.engine.stopping import LetterGoal
from surewhy.attribution.estimators.shapley import Shapley
from surewhy.attribution.maskers.table import BoundTable, Donors
from surewhy.attribution.reading.answers import Answers
from surewhy.caching import Kept
from surewhy.decision import Decision
from surewhy.errors import InputError
from surewhy.models.decision_rule import DecisionRule, rule_of_decision, score_name
from surewhy.models.evaluator import Evaluator
from surewhy.models.model import Model, as_numpy, few_classes, target_label
from surewhy.results.exact_rows import ExactRows
from surewhy.results.explanation import Explanation
from surewhy.results.lazy_rows import Interleaved, take
from surewhy.results.letter import Letter, LetterRows
from surewhy.results.provenance import Fingerprint, versions
from surewhy.results.ranking import RankedReasons
from surewhy.results.reason_codes import (
    GivenCodes,
    ReasonCode,
    assign_codes,
    check_all_worded,
    read_codes,
    with_feature_names,
)
from surewhy.results.reasons import Reasons
from surewhy.results.rows import RowIds
from surewhy.tables.feature_rows import FeatureRows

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
        self.rule: DecisionRule = kept(("rule", decision), self._rule)

    def _rule(self) -> DecisionRule:
        scored, some = self.scored, np.random.default_rng(0).permutation(len(self.data))[:_EVIDENCE]
        if not (rule := rule_of_decision(self.decision, scored.model, scored.outputs)).predict:
            return rule
        predict = partial(self.evaluator.predict_rows, self.bound.schema, self.data[some])
        return rule.following(
            self._kept(("predicted", 0, len(some)), predict), scored.outputs[some], scored.model
        )

    def write(
        self, ids: RowIds, wanted: LetterOptions, options: ExplainOptions, answers: Answers | None = None
    ) -> Reasons:
        bound, rule, names = self.bound, self.rule, self.bound.donors.names
        wanted = replace(wanted, codes=with_feature_names(wanted.codes, bound.schema.names))
        if wanted.strict:
            check_all_worded(wanted.codes, names)
        protected = tuple(names[j] for j in bound.donors.positions(wanted.protected, "protected"))
        wanted, link = (
            replace(wanted, protected=protected),
            options.link or self._kept(("link", rule.column), self._additive_link),
        )
        method = options.method if isinstance(options.method, Shapley) else Shapley()
        options = replace(options, method=method, link=link, decision=None, top=None)
        read = read_for(method, self.scored, bound, self._kept)
        # Rows that are sampled share one request, so that they fill the model's batches and the workers.
        reader = read.reader if read and read.adds_up_on(link) else None
        if answers is None or answers.reader is not reader:
            answers = Answers(bound, self.scored.model, reader)
        parts: list[tuple[Ints, Sequence[Letter]]] = []
        for rows in reader.blocks(bound.schema, len(bound)) if reader else [slice(0, len(bound))]:
            block = answers.part(rows)
            if not parts:
                own = Fingerprint.of_rows(block.evaluator.model, bound.schema, bound.rows, block.outputs)
            named = ids.values[rows] or range(len(bound))[rows]
            parts += [
                (places + rows.start, part) for places, part in self._letters(block, named, wanted, options)
            ]
        model = answers.evaluator.model
        return Reasons(
            rows=Interleaved.of(parts, len(bound)),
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
            fingerprint=self.scored.fingerprint(bound.schema, bound.donors) + own,
            index_names=ids.names,
        )

    def _letters(
        self, answers: Answers, ids: Sequence[Any], wanted: LetterOptions, options: ExplainOptions
    ) -> Iterator[tuple[Ints, Sequence[Letter]]]:
        """In parts, each after the numbers of its rows. A later letter replaces an earlier one."""
        rule, outputs = self.rule, answers.outputs
        labels = answers.labels if rule.predict else None
        scores, adverse = (
            rule.scores(outputs),
            ~(rule.by_score(outputs) if labels is None else rule.by_label(labels)),
        )

        def unexplained(rows: Ints, inputs: FeatureRows) -> LetterRows:
            outcomes = () if labels is None else tuple(labels[rows].tolist())
            return LetterRows(take(ids, rows), scores[rows], adverse[rows], outcomes, inputs)

        if len(rows := np.flatnonzero(~adverse)):
            yield rows, unexplained(rows, answers.bound.inputs.take(rows))
        # A good score explains no denial. Where `predict` overrules one, that decision itself is explained.
        harms = np.where(
            self._overruled(outputs), 0, np.where(rule.must_rise(outputs) != rule.complement, -1, 1)
        )
        lacking = adverse.copy()
        # An applicant who beats the average in every way has reasons only beside those who were approved.
        for reference in dict.fromkeys([wanted.reference, "cutoff"]):
            if reference != wanted.reference and not (lacking.any() and self._approved().any()):
                break
            for harm in sorted(set(harms[lacking].tolist())):
                rows = np.flatnonzero(lacking & (harms == harm))
                by_row = self._explain(answers, rows, harm, reference, wanted, options)
                inputs = by_row.inputs if isinstance(by_row, ExactRows) else answers.bound.inputs.take(rows)
                letters = replace(unexplained(rows, inputs), explanations=by_row, reference=reference)
                found, lacking[rows] = _with_reasons(letters, harm or 1, wanted)
                yield rows, found

    def _explain(
        self,
        answers: Answers,
        rows: Ints,
        harm: int,
        reference: str,
        wanted: LetterOptions,
        options: ExplainOptions,
    ) -> Sequence[tuple[Explanation, ...]]:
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
        bound = BoundTable(self.bound.schema, donors, answers.bound.rows[rows])
        read = read_for(options.method, scored, bound, self._kept) if harm else None
        known = (
            answers.among(rows, bound)
            if harm and (answers.reader or not (read and read.adds_up_on(options.link or "identity")))
            else None
        )
        return explain_rows(
            Request(bound, Evaluator(scored.model), scored, options, read=read, answers=known)
        ).by_row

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
        if not (good := rule.by_score(outputs)).any():
            return good
        return good & (
            rule.progress(outputs).min(axis=1)
            >= self._kept(("surely good", self.decision), self._surely_good)
        )

    def _surely_good(self) -> float:
        """The cut-off is known only to lie below the worst favourable score."""
        known = self.rule.progress(self.scored.outputs).min(axis=1)
        return float(np.quantile(known[known >= 0], 0.01)) if (known >= 0).any() else -np.inf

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


def _with_reasons(letters: LetterRows, sign: int, wanted: LetterOptions) -> tuple[Sequence[Letter], Bools]:
    """Also which of them have none."""
    letters, by_row = replace(letters, codes=wanted.codes, protected=wanted.protected), letters.explanations
    if isinstance(by_row, ExactRows):
        values, reason_of = by_row.values[:, 0], assign_codes(wanted.codes, by_row.inputs.names)[0]
        ranking = RankedReasons.of(
            values, np.zeros_like(values), None, reason_of, wanted.k, sign, by_row.kinds[0].confidence
        )
        parts = [replace(letters, ranking=ranking)]
    else:
        parts = [
            replace(
                letters[i : i + 1],
                ranking=row.ranking(wanted.k, sign, wanted.codes, for_letter=True),
                settled=row.status != "budget_exhausted",
            )
            for i, (row,) in enumerate(by_row)
        ]
    for part in parts if wanted.strict else ():
        _check_missing_worded(part)
    lacking = np.concatenate([part.ranking.strongest[:, 0] < 0 for part in parts if part.ranking])
    return parts[0] if isinstance(by_row, ExactRows) else tuple(part[0] for part in parts), lacking


def _check_missing_worded(letters: LetterRows) -> None:
    assert letters.ranking is not None
    names, unworded = (
        letters.inputs.names,
        {name for code in letters.codes if not code.missing for name in code.features},
    )
    for row, features in enumerate(letters.ranking.strongest.tolist()):
        for j in (
            j for j in features if j >= 0 and names[j] in unworded and letters.inputs.is_missing(row, j)
        ):
            raise InputError(
                f"strict: a missing {names[j]!r} is a reason, and its code has no wording for that. "
                "Give it one under missing."
            )
