"""Draw docs/figures/overview.png from the demo's results.

python -m benchmarks.readme_picture
"""

import tempfile
from pathlib import Path

from matplotlib.figure import Figure

import surewhy as sw
from benchmarks.datasets import ROOT
from surewhy.cli.walkthrough import run_demo

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        (_, letters, plans, _), (_, audit, _) = run_demo(Path(folder))
    denied = max(range(len(plans)), key=lambda row: (len(plans[row].changes), -letters[row].score))
    figure = Figure(figsize=(14.5, 4.5), layout="constrained")
    panels = figure.subfigures(1, 3, wspace=0.03)
    questions = (
        "Why was this loan denied?",
        "What would get it approved?",
        "Is another model hiding something?",
    )
    for panel, question in zip(panels, questions, strict=True):
        panel.suptitle(question, fontweight="bold")
    sw.plot.bar(letters[denied].explanation, most=8, ax=panels[0].subplots())
    sw.plot.changes(plans[denied], ax=panels[1].subplots())
    sw.plot.evidence(audit, most=3, ax=panels[2].subplots())
    figure.savefig(ROOT / "docs" / "figures" / "overview.png", dpi=110, bbox_inches="tight", pad_inches=0.2)
