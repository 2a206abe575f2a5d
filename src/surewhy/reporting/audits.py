"""Any audit in the few terms that the page needs."""

from dataclasses import dataclass
from typing import Any

from surewhy.reporting import figures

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
    account: str
    seed: int
    figure: figures.Picture


def describe_audit(audit: Any) -> AuditEntry:
    question = _NAMES[type(audit).__name__]
    verdict = getattr(audit, "verdict", None)
    return AuditEntry(
        question, verdict, audit.sentence, str(audit), audit.seed, figures.of_audit(audit, question)
    )
