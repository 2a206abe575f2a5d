"""List every state of a countable space, which proves a plan cheapest or that there is none."""

import numpy as np

from surewhy.arrays import Floats
from surewhy.recourse.space import Space


def every_state(space: Space, cost: float, most: int) -> Floats | None:
    """All allowed states that cost at most `cost`, or None if they cannot be listed in `most`."""
    if not space.countable:
        return None
    cost = min(cost, space.max_cost) * (1 + 1e-12)
    # Each feature extends the partial states; a full matrix is built only once they are known to be few.
    links = []
    spent, changes = np.zeros(1), np.zeros(1, dtype=np.intp)
    for feature in range(space.size):
        values = space.values_within(feature, cost, most)
        if values is None or len(values) * len(spent) > 100 * most:
            return None
        new_spent = spent[:, None] + space.feature_costs(values, feature)
        new_changes = changes[:, None] + (values != space.origin[feature])
        parents, picks = np.nonzero((new_spent <= cost) & (new_changes <= space.max_changes))
        if len(parents) > most:
            return None
        spent, changes = new_spent[parents, picks], new_changes[parents, picks]
        links.append((parents, values[picks]))
    states, at = np.empty((len(spent), space.size)), np.arange(len(spent))
    for feature, (parents, values) in reversed(list(enumerate(links))):
        states[:, feature], at = values[at], parents[at]
    return states
