import numpy as np
import pytest

from surewhy.models.scheduler import run_tasks, together


def doubling(start, rounds, log):
    """Asks about three numbers per round, and goes on from their answers."""
    numbers = np.full((3, 1), float(start))
    for _ in range(rounds):
        numbers = yield numbers
        log.append(start)
    return numbers.sum()


def family(start, log):
    children = yield from together(
        [doubling(start, 2, log), doubling(start + 1, 0, log), doubling(start + 2, 1, log)]
    )
    return [*children, (yield from doubling(start, 1, log)), (yield from together([]))]


@pytest.mark.parametrize("capacity", [1, 4, 100])
def test_how_batches_are_cut_changes_no_result_and_no_order(capacity):
    log, sizes = [], []

    def answer(parts):
        sizes.append(sum(len(part) for _, part in parts))
        return 2 * np.concatenate([part for _, part in parts])

    results = dict(run_tasks([(0, family(1, log)), (1, family(10, log))], answer, capacity))
    assert results == {0: [12, 6, 18, 6, []], 1: [120, 33, 72, 60, []]}
    assert [start for start in log if start < 10] == [1, 3, 1, 1]
    assert max(sizes) == min(capacity, 12) and sum(sizes) == 24
