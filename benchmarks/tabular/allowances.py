"""Refit the three allowances of the survey's intervals on the design cells of `hard_cases`.

python -m benchmarks.tabular.allowances [TABLES]

This is one step of a coordinate search: each is halved and doubled in turn. The best setting has the highest
worst cell among those whose pooled coverage is at most 97%. A cell is good to about a point, so it is
rounded, and a tie goes to today's setting.
"""

import sys
from unittest.mock import patch

from benchmarks.tabular import hard_cases
from surewhy.attribution.estimators.table_sampling import survey_fit

NAMES, MOST_POOLED = ("_UNSEEN", "_LARGEST", "_INTERACTIONS"), 97


def coverage(setting, tables):
    """Pooled, and of the worst cell with its excused misses."""
    with patch.multiple(survey_fit, **setting):
        cells = hard_cases.by_cell(hard_cases.study("shapley", hard_cases.DESIGN, tables, 300))
    found = 100 * cells["covered"].sum() / cells["intervals"].sum(), cells["with_excused"].min()
    print(setting, "pooled {:.1f}%, worst cell {:.1f}%".format(*found), flush=True)
    return found


if __name__ == "__main__":
    today = {name: getattr(survey_fit, name) for name in NAMES}
    settings = [today, *(today | {name: factor * today[name]} for name in NAMES for factor in (0.5, 2))]
    found = [coverage(setting, int((sys.argv[1:] or [12])[0])) for setting in settings]
    merits = [(pooled <= MOST_POOLED, round(worst)) for pooled, worst in found]
    print("Best:", settings[merits.index(max(merits))])
