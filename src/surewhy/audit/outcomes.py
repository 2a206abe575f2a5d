"""Whom a model approves, as a function of a table's codes."""

from dataclasses import dataclass

from surewhy.arrays import Bools, Floats
from surewhy.decision import Decision
from surewhy.models.decision_rule import DecisionRule, rule_of_decision
from surewhy.models.evaluator import Evaluator
from surewhy.tables.schema import Schema


@dataclass(frozen=True)
class Outcomes:
    evaluator: Evaluator
    schema: Schema
    rule: DecisionRule
    of_real_rows: Bools  # whether each of the rows that it was set up on is favourable

    @classmethod
    def read(
        cls, decision: Decision, evaluator: Evaluator, schema: Schema, rows: Floats, outputs: Floats
    ) -> "Outcomes":
        """`outputs` are the model's for the real `rows`."""
        rule = rule_of_decision(decision, evaluator.model, outputs)
        predicted = evaluator.predict_rows(schema, rows) if rule.predict else None
        rule = rule.following(predicted, outputs, evaluator.model)
        return cls(
            evaluator, schema, rule, rule.by_score(outputs) if predicted is None else rule.by_label(predicted)
        )

    def __call__(self, codes: Floats) -> Bools:
        """Whether each row's outcome is favourable."""
        predicted = self.evaluator.predict_rows(self.schema, codes) if self.rule.predict else None
        if predicted is None:
            return self.rule.by_score(self.evaluator.on_rows(self.schema, codes))
        return self.rule.by_label(predicted)
