"""The sweep's cells on whole jobs, which have no peer: reasons, audits, plots and the report."""

import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import surewhy as sw
from benchmarks.sweep.tables import without_peer

DECISION = sw.Decision(at_least=1)


def _names(rows):
    return list(getattr(rows, "columns", range(rows.shape[1])))


def _first_column(rows):
    return np.asarray(rows)[:, 0] > 0.3


def _explained(model, rows, data):
    return sw.explain(model, rows, data, decision=DECISION)


def _draw(result):
    for ax in (sw.plot.waterfall(result[0]), sw.plot.importance(result), sw.plot.beeswarm(result)):
        ax.figure.canvas.draw()
        plt.close(ax.figure)


def _report(result):
    with tempfile.TemporaryDirectory() as folder:
        sw.report(result, Path(folder, "report.html"))


reasons = without_peer(lambda model, rows, data: sw.reasons(model, rows, data, decision=DECISION))
interactions = without_peer(sw.interactions)
scaffolding = without_peer(lambda model, rows, data: sw.audit.scaffolding(model, rows))
real_rows = without_peer(lambda model, rows, data: sw.audit.real_rows(model, rows))
background = without_peer(lambda model, rows, data: sw.audit.background(model, data, rows))
stability = without_peer(sw.audit.stability)
faithfulness = without_peer(sw.audit.faithfulness)
monotone = without_peer(lambda model, rows, data: sw.audit.monotone(model, rows, {_names(rows)[0]: 1}))
disparity = without_peer(
    lambda model, rows, data: sw.audit.disparity(model, rows, data, by=_first_column(rows), decision=DECISION)
)
recourse = without_peer(
    lambda model, rows, data: sw.audit.recourse(
        model, rows, data, groups=_first_column(rows), decision=DECISION
    )
)
attributions = without_peer(sw.audit.attributions, lambda *given: (*given[1:], _explained(*given).values))
plots = without_peer(lambda _, result: _draw(result), lambda *given: [_explained(*given)])
report = without_peer(lambda _, result: _report(result), lambda *given: [_explained(*given)])
