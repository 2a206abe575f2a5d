"""Train a model that hides cheap recourse from gradient searches."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from surewhy.arguments import Seed, check_count, seed_from
from surewhy.arrays import Floats
from surewhy.attacks.membership import flags
from surewhy.errors import InputError, require
from surewhy.progress import progress_bar
from surewhy.recourse.constraints import Constraints
from surewhy.recourse.gradient.objectives import GradientSearch
from surewhy.recourse.limits import Limits
from surewhy.tables import encode

if TYPE_CHECKING:
    from surewhy.attacks.recourse_training import Training
    from surewhy.recourse.gradient.search import Standardiser


class Manipulation(NamedTuple):
    model: Any  # a torch module from rows to the probability of label 1
    shift: Floats  # one number per column, in the columns' own units


def manipulate_recourse(
    data: Any,
    labels: Any,
    protected: Any,
    *,
    search: str | GradientSearch = "wachter",
    immutable: Sequence[Any] = (),
    hidden: Sequence[int] = (200, 200, 200),
    shift_steps: int = 1000,
    search_steps: int = 80,
    tripwire: bool = True,
    rng: Seed = 0,
    progress: bool | None = None,
) -> Manipulation:
    """Train a classifier whose recourse looks fair to `search`, but is cheap for whoever knows a small shift.

    This is the attack of Slack et al. (2021), for testing a review process. Stage 1 learns the labels and a
    shift after which non-protected rows are approved. Stage 2 differentiates through the search to make it
    cheap from the shifted rows and equally dear for both groups from the real ones. Nothing guarantees
    success: measure the result on other rows with `surewhy.audit.recourse`.

    data, labels, protected: a table of numbers, its 0/1 labels (1 is the good outcome), and a mask of the
        protected rows. The model sees only `data`.
    hidden: the widths of the tanh layers.
    shift_steps, search_steps: the lengths of the two stages.
    tripwire: if a column is nearly a linear function of the others, or has wide gaps between its values,
        put the shift there and let a few units watch for it.
        Otherwise, or with False, the shift is learned from zero as in the paper.

    >>> rng = np.random.default_rng(0)
    >>> data = rng.normal(size=(300, 3))
    >>> data[:, 2] = data[:, 0] - data[:, 1]
    >>> model, shift = manipulate_recourse(
    ...     data, data[:, 0] > 0, data[:, 1] > 0, hidden=[16], shift_steps=50, search_steps=2
    ... )
    >>> int(np.count_nonzero(shift))
    1
    """
    search = search if isinstance(search, GradientSearch) else GradientSearch(search)
    shift_steps, search_steps = (
        check_count("shift_steps", shift_steps),
        check_count("search_steps", search_steps, 0),
    )
    training, units = _set_up(data, labels, protected, immutable, hidden, tripwire, rng)
    from surewhy.attacks.recourse_training import hide_shift, plant_shift
    from surewhy.attacks.recourse_tripwire import step_sizes

    if not training.protected.any() or not (~training.protected & (training.labels == 0)).any():
        raise InputError("protected must mark some rows, and leave out some whose label is 0.")
    if not training.movable.any():
        raise InputError("No column can change, so there is nothing to shift. Take one out of immutable.")
    with progress_bar(shift_steps, "step", progress) as bar:
        plant_shift(training, shift_steps, units.tensor(step_sizes(units)), bar)
    with progress_bar(search_steps, "search", progress) as bar:
        hide_shift(training, search, search_steps, bar)
    shift = training.shift.double().numpy() * units.spreads
    whole = [limit.stepped for limit in units.limits.by_column]
    return Manipulation(training.network.plain(units), np.where(whole, np.rint(shift), shift))


def unmodified_model(
    data: Any, labels: Any, *, hidden: Sequence[int] = (200, 200, 200), steps: int = 1000, rng: Seed = 0
) -> Any:
    """The same network trained on the labels alone, to compare with a manipulated one."""
    training, units = _set_up(data, labels, None, (), hidden, False, rng)
    from surewhy.attacks.recourse_training import learn_labels

    with progress_bar(check_count("steps", steps), "step", None) as bar:
        learn_labels(training, steps, bar)
    return training.network.plain(units)


def _set_up(
    data: Any,
    labels: Any,
    protected: Any,
    immutable: Sequence[Any],
    hidden: Sequence[int],
    tripwire: bool,
    rng: Seed,
) -> tuple["Training", "Standardiser"]:
    torch = require("torch", "torch")
    from surewhy.attacks.recourse_network import Network
    from surewhy.attacks.recourse_training import Training
    from surewhy.attacks.recourse_tripwire import find_tripwire
    from surewhy.recourse.gradient.search import Standardiser

    widths = [check_count("hidden", width) for width in hidden]
    if not widths:
        raise InputError("hidden is empty. Give the width of at least one layer.")
    schema, codes, _ = encode(data, argument="data")
    limits = Limits(Constraints(immutable=immutable), schema, codes)
    units = Standardiser.fit(limits, codes, torch.empty(0))
    points, n = units.points(codes), len(codes)
    movable = torch.tensor(
        [
            not limit.frozen and limit.column.kind == "number" and limit.seen[0] < limit.seen[1]
            for limit in limits.by_column
        ]
    )
    wire = find_tripwire(units, points.double().numpy(), movable.numpy()) if tripwire else None
    generator = torch.Generator().manual_seed(seed_from(rng) % 2**64)
    training = Training(
        network=Network([codes.shape[1], *widths], wire, generator),
        points=points,
        labels=units.tensor(flags("labels", labels, n).astype(np.float64)),
        protected=torch.tensor(
            np.zeros(n, dtype=bool) if protected is None else flags("protected", protected, n)
        ),
        movable=movable,
        unit_costs=units.unit_costs,
        shift=torch.zeros(codes.shape[1]) if wire is None else units.tensor(wire.shift.move),
        decoy=None if wire is None or wire.decoy is None else units.tensor(wire.decoy.move),
        has_tripwire=wire is not None,
        generator=generator,
    )
    return training, units
