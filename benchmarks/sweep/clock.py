"""Time a call, the part of it spent in the model, and what a peer needs to reach an error."""

import time

import numpy as np

from benchmarks.tabular.cases import relative_error

EXACT = 1e-12
MOST_EXTRAPOLATED = 10  # so a very large gain is understated
PATIENCE = 0.4  # seconds, after which a peer's time is extrapolated


class Timed:
    def __init__(self, function):
        self.function, self.seconds = function, 0.0

    def __call__(self, batch):
        start = time.perf_counter()
        outputs = self.function(batch)
        self.seconds += time.perf_counter() - start
        return outputs


def clock(work, model):
    """work(model)'s result, its seconds and the model's share of them. A short call is the best of three."""
    best = None
    for _ in range(3):
        timed, start = Timed(model), time.perf_counter()
        result = work(timed)
        seconds = time.perf_counter() - start
        if best is None or seconds < best[1]:
            best = result, seconds, timed.seconds / seconds
        if seconds > PATIENCE:
            break
    return best


def error_of(values, truth):
    return max(float(np.mean(relative_error(values, truth))), EXACT)


def time_to_error(attempt, least, target):
    """`attempt(effort)` gives (error, seconds). Error is taken to fall as 1 / effort."""
    effort, too_little = least, 0.0
    while True:
        error, seconds = attempt(effort)
        if error <= target:
            return max(seconds * error / target, too_little) if too_little and error > EXACT else seconds
        if seconds > PATIENCE:
            return seconds * min(error / target, MOST_EXTRAPOLATED)
        effort, too_little = 4 * effort, seconds
