"""Results as lines for the terminal."""

from collections import Counter
from collections.abc import Sequence

from surewhy.cli.terminal import show
from surewhy.formatting import counted, decimals, level, shortened
from surewhy.results.explanations import Explanations
from surewhy.results.overview import Overview
from surewhy.results.reasons import ReasonStyle
from surewhy.results.recourse import Counterfactuals

_MOST_ROWS, _MOST_FEATURES, _LONGEST_NAME, _BAR = 5, 10, 44, 20


def show_explanations(result: Explanations, style: ReasonStyle) -> None:
    for number, targets in enumerate(result.by_row[:_MOST_ROWS]):
        for row in targets:
            show(f"{result.label(number)}, {row!r}")
            if style.wording:
                show(f"Reasons {style.direction_for(row)}:")
                for reason in style.reasons(row):
                    show(f"  {reason}")
            show()
    _show_rest(len(result))
    if len(result) > _MOST_ROWS and result[0].layout is None:
        show_importance(Overview.of(result))


def show_importance(overview: Overview) -> None:
    shown, (mean, low, high) = overview.order()[:_MOST_FEATURES], overview.importance()
    names = [shortened(overview.names[j], _LONGEST_NAME) for j in shown]
    width, largest = max(map(len, names)), float(mean.max()) or 1.0
    style = f"{len(f'{largest:.{decimals(largest)}f}')}.{decimals(largest)}f"
    show(f"Mean absolute attribution, with {level(overview.confidence)}: {overview.title}")
    for name, j in zip(names, shown, strict=True):
        bar = "#" * round(_BAR * mean[j] / largest)
        show(f"  {name:<{width}}  {mean[j]:{style}}  ({low[j]:{style}} to {high[j]:{style}})  {bar}".rstrip())


def show_plans(result: Counterfactuals, labels: Sequence[str]) -> None:
    tally = ", ".join(
        f"{n:,} {status.replace('_', ' ')}" for status, n in Counter(result.statuses).most_common()
    )
    show(f"Plans to reach {result.goal}: {tally}\n")
    wanting = [pair for pair in zip(labels, result, strict=True) if pair[1].status != "already_there"]
    for label, row in wanting[:_MOST_ROWS]:
        show(f"{label}, {row!r}\n")
    _show_rest(len(wanting))


def _show_rest(n_rows: int) -> None:
    if n_rows > _MOST_ROWS:
        show(
            f"And {counted(n_rows - _MOST_ROWS, 'more row')}. --out writes them all, and --rows picks some.\n"
        )
