"""Train a model that hides cheap recourse from gradient searches."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from surewhy.arguments import Seed, check_count, seed_from
from surewhy.arrays import Bools, Floats
from surewhy.errors import InputError, listing, require
from surewhy.recourse.constraints import Constraints
from surewhy.recourse.gradient.objectives import GradientSearch
from surewhy.recourse.limits import Limits
from surewhy.tables.encoding import encode
from surewhy.workers import progress_bar

if TYPE_CHECKING:
    from torch import nn

    from surewhy.attacks.recourse.training import Training
    from surewhy.recourse.gradient.search import Standardiser


class Manipulation(NamedTuple):
    model: "nn.Sequential"  # from rows to the probability of label 1
    shift: Floats  # one number per column, in the columns' own units


def manipulate_recourse(
    data: Any,
    labels: ArrayLike,
    protected: ArrayLike,
    *,
    search: str | GradientSearch = "wachter",
    immutable: Sequence[str | int] = (),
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
        put the shift there and let a few neurons watch for it.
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
    shift_steps = check_count("shift_steps", shift_steps)
    search_steps = check_count("search_steps", search_steps, 0)
    training, scaler = _set_up(data, labels, protected, immutable, hidden, tripwire, rng)
    from surewhy.attacks.recourse.training import hide_shift, plant_shift
    from surewhy.attacks.recourse.tripwire import step_sizes

    if not training.protected.any() or not (~training.protected & (training.labels == 0)).any():
        raise InputError("protected must mark some rows, and leave out some whose label is 0.")
    if not training.movable.any():
        raise InputError("No column can change, so there is nothing to shift. Take one out of immutable.")
    with progress_bar(shift_steps, "step", progress) as bar:
        plant_shift(training, shift_steps, scaler.tensor(step_sizes(scaler)), bar)
    with progress_bar(search_steps, "search", progress) as bar:
        hide_shift(training, search, search_steps, bar)
    shift = training.shift.double().numpy() * scaler.spreads
    whole = [limit.stepped for limit in scaler.limits.by_column]
    return Manipulation(training.network.as_sequential(scaler), np.where(whole, np.rint(shift), shift))


def unmodified_model(
    data: Any, labels: ArrayLike, *, hidden: Sequence[int] = (200, 200, 200), steps: int = 1000, rng: Seed = 0
) -> "nn.Sequential":
    """The same network trained on the labels alone, to compare with a manipulated one."""
    training, scaler = _set_up(data, labels, None, (), hidden, False, rng)
    from surewhy.attacks.recourse.training import learn_labels

    with progress_bar(check_count("steps", steps), "step", None) as bar:
        learn_labels(training, steps, bar)
    return training.network.as_sequential(scaler)


def _set_up(
    data: Any,
    labels: ArrayLike,
    protected: ArrayLike | None,
    immutable: Sequence[str | int],
    hidden: Sequence[int],
    tripwire: bool,
    rng: Seed,
) -> tuple["Training", "Standardiser"]:
    torch = require("torch", "torch")
    from surewhy.attacks.recourse.network import Network
    from surewhy.attacks.recourse.training import Training
    from surewhy.attacks.recourse.tripwire import find_tripwire
    from surewhy.recourse.gradient.search import Standardiser

    widths = [check_count("hidden", width) for width in hidden]
    if not widths:
        raise InputError("hidden is empty. Give the width of at least one layer.")
    schema, codes, _ = encode(data, argument="data")
    limits = Limits(Constraints(immutable=immutable), schema, codes)
    scaler = Standardiser.fit(limits, codes, torch.empty(0))
    points, n = scaler.points(codes), len(codes)
    movable = torch.tensor(
        [
            not limit.frozen and limit.column.kind == "number" and limit.seen[0] < limit.seen[1]
            for limit in limits.by_column
        ]
    )
    found = find_tripwire(scaler, points.double().numpy(), movable.numpy()) if tripwire else None
    generator = torch.Generator().manual_seed(seed_from(rng) % 2**64)
    training = Training(
        network=Network([codes.shape[1], *widths], found, generator),
        points=points,
        labels=scaler.tensor(_booleans("labels", labels, n).astype(np.float64)),
        protected=torch.tensor(
            np.zeros(n, dtype=bool) if protected is None else _booleans("protected", protected, n)
        ),
        movable=movable,
        unit_costs=scaler.unit_costs,
        shift=torch.zeros(codes.shape[1]) if found is None else scaler.tensor(found.shift.move),
        decoy=None if found is None or found.decoy is None else scaler.tensor(found.decoy.move),
        has_tripwire=found is not None,
        generator=generator,
    )
    return training, scaler


def _booleans(argument: str, values: ArrayLike, n_rows: int) -> Bools:
    """One True or False per row, from booleans or from 0 and 1."""
    array = np.asarray(values)
    if array.shape != (n_rows,):
        raise InputError(f"{argument} has shape {array.shape}. Give one value for each of the {n_rows} rows.")
    distinct = dict.fromkeys(array.tolist())
    if bad := [value for value in distinct if not isinstance(value, int | float) or value not in (0, 1)]:
        raise InputError(f"{argument} holds {listing(bad, 3)}. Give True or False for each row, or 1 or 0.")
    return array.astype(bool)
