"""Turn what the engine has found with `ShapleyInteractions` into matrices."""

from surewhy.results.exact_rows import ExactRows
from surewhy.results.explanations import Explanations
from surewhy.results.interactions import ExactInteractions, Interactions, as_interaction


def as_interactions(found: Explanations) -> Interactions:
    """Each row of `found` has its values in the order of `with_main_effects`."""
    rows = found.by_row
    by_row = (
        ExactInteractions(rows)
        if isinstance(rows, ExactRows)
        else tuple(tuple(map(as_interaction, targets)) for targets in rows)
    )
    result = Interactions(by_row, found.settings, found.fingerprint, found.n_shared_evaluations)
    return result.named(found.row_ids, found.labels)
