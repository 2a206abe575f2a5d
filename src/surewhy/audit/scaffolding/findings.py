"""The rules that turn effect sizes into findings.

Thresholds are in standard deviations of the model's output on real rows. They are effect sizes that honest
models seldom reach, not significance levels; docs/figures/audits.md has the rates measured with them.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from surewhy.arrays import Bools, Floats
from surewhy.audit.scaffolding.evidence import Evidence
from surewhy.results.audits.scaffolding import Finding, FindingKind
from surewhy.results.audits.summary import Interval

_LOWER_BOUND = 1.645  # standard errors taken off every score
# A context is dead if the other features fade this much, or its output varies this little.
_DEAD_FLATTENING, _DEAD_SPREAD = 10.0, 0.5
_TOTAL_FADES = 0.7
_PLAIN_SHARE = 0.6  # of the total effect on real rows


@dataclass(frozen=True)
class Rule:
    """One comparison. All arrays end in (features, contexts)."""

    kind: FindingKind
    threshold: float
    gap: Floats  # pseudo-values of the score
    applies: Bools
    real: Floats  # pseudo-values of the effects to report
    perturbed: Floats


def rules(evidence: Evidence, contexts: list[str], named: Bools) -> Iterator[Rule]:
    """Most serious first."""
    effects, total, along = evidence.effects, evidence.total, evidence.along_real
    real, real_total = effects[:, :, :1], total[:, :, :1]
    # Honest models often flatten away from the data, for every feature alike. That much is forgiven.
    # The cap is for decoys that act only jointly, whose own effects are nil although they do the work.
    flattening = _flattening(total)
    restored = effects * np.minimum(_flattening(effects), 2 * flattening)
    differs = ~evidence.same_before_link & ~evidence.saturated
    live = differs & (flattening < _DEAD_FLATTENING) & (evidence.spreads > _DEAD_SPREAD)
    # A small gap counts only where the evidence is clean, and our centres are only a guess at theirs.
    trusted = live & (np.array(contexts) != "centres")
    # In a tree a feature can pull both ways on perturbed rows, and so lose its shape but not its weight.
    vanished = real - restored - 0.45 * total
    lighter = trusted & (total.mean(axis=0) < _TOTAL_FADES * real_total.mean(axis=0))
    # Behind a leaky detector much of the weight stays, so a feature that mostly acts alone has a rule too.
    dimmed = real - 1.3 * restored - 0.3 * (real_total - real)
    plain = trusted & (real.mean(axis=0) > _PLAIN_SHARE * real_total.mean(axis=0))
    # Without a real effect there is no direction to reverse.
    present = real.mean(axis=0) - _LOWER_BOUND * evidence.errors(real) > 0.1

    yield Rule("reversed", 0.2, -along, differs & present, real, along)
    yield Rule("hidden", 0.03, vanished, lighter, real, effects)
    yield Rule("hidden", 0.06, dimmed, plain, real, effects)
    yield Rule("hidden", 0.25, real - 2 * restored, differs, real, effects)
    yield Rule("hidden_interaction", 0.2, real_total - 2 * flattening * total, live, real_total, total)
    yield Rule("invented", 0.15, effects - 2 * real_total, differs, real, effects)
    yield Rule("partly_hidden", 0.15, real - restored, live & named[:, None], real, effects)
    yield Rule("partly_hidden", 0.01, vanished, lighter & named[:, None], real, effects)


def find(
    evidence: Evidence, names: list[str], contexts: list[str], named: Bools, spread: float, confidence: float
) -> tuple[Finding, ...]:
    """Each feature's most serious finding: by kind, and within a kind by the size of the misstatement."""
    found: dict[FindingKind, list[Finding]] = {}
    for rule in rules(evidence, contexts, named):
        scores = rule.gap.mean(axis=0) - _LOWER_BOUND * evidence.errors(rule.gap)
        real, perturbed = (
            spread * interval(evidence, values, confidence, signed=rule.kind == "reversed")
            for values in (rule.real, rule.perturbed)
        )
        for j, k in zip(*np.nonzero(rule.applies & (scores > rule.threshold)), strict=True):
            if k > 0:
                both = Interval(*real[:, j, 0].tolist()), Interval(*perturbed[:, j, k].tolist())
                finding = Finding(
                    rule.kind, names[j], contexts[k], *both, float(scores[j, k]), rule.threshold
                )
                found.setdefault(rule.kind, []).append(finding)
    by_feature: dict[str, Finding] = {}
    for findings in found.values():
        for finding in sorted(findings, key=lambda one: -abs(one.real.value - one.perturbed.value)):
            by_feature.setdefault(finding.feature, finding)
    return tuple(by_feature.values())


def interval(evidence: Evidence, pseudo_values: Floats, confidence: float, signed: bool = False) -> Floats:
    """The estimate, its lower end and its upper end, stacked."""
    mean, margin = pseudo_values.mean(axis=0), ndtri((1 + confidence) / 2) * evidence.errors(pseudo_values)
    ends = np.stack([mean, mean - margin, mean + margin])
    return ends if signed else np.maximum(ends, 0)


def _flattening(pseudo_values: Floats) -> Floats:
    """Per feature and context, the factor by which the other features fade together; at least 1."""
    sizes = pseudo_values.mean(axis=0)
    others = sizes.sum(axis=0) - sizes + 1e-9
    return np.clip(others[:, :1] / others, 1, 1000)
