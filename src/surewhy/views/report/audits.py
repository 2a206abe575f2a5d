"""Any audit in the few terms that the page needs."""

import re
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from surewhy.views.report import figures

_NAMES = {
    "ScaffoldingAudit": "Does the model treat the explainer's rows differently?",
    "BackgroundAudit": "Is the background a fair sample?",
    "RealRowsView": "What does the output go with on real rows?",
    "StabilityAudit": "Do the explanations stay the same when repeated?",
    "FaithfulnessAudit": "Do the top features move the output?",
    "RecourseAudit": "Is the cost of recourse stated fairly?",
}


@dataclass(frozen=True)
class AuditEntry:
    question: str
    verdict: str | None  # None where the audit only measures
    sentence: str
    account: list[str | list[list[str]]]  # paragraphs and tables
    seed: int
    figure: figures.EmbeddedImage


def describe_audit(audit: Any) -> AuditEntry:
    question = _NAMES[type(audit).__name__]
    verdict = getattr(audit, "verdict", None)
    return AuditEntry(
        question, verdict, audit.sentence, _account(str(audit)), audit.seed, figures.of_audit(audit, question)
    )


def _account(text: str) -> list[str | list[list[str]]]:
    """An audit's text sets its tables in indented columns, which would not fit a phone."""
    parts: list[str | list[list[str]]] = []
    for indented, run in groupby(text.split("\n"), key=lambda line: line.startswith(" ")):
        lines = list(run)
        parts += [[re.split(" {2,}", line.strip()) for line in lines]] if indented else lines
    return parts
