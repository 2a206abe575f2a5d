"""Each peer's error at a given number of model inputs, kept on disk because it is slow to measure."""

import time

import numpy as np

from benchmarks.tabular.cases import Counted, relative_error, remember
from benchmarks.tabular.peers import PEERS, background_sizes, run_peer
from benchmarks.tabular.truth import shapley_truth


def budgets(case):
    """Model inputs per row: a small and a large job, each enough for every peer."""
    return (10_000, 50_000) if case.width <= 30 else (30_000, 120_000)


@remember
def peer_runs(case, inputs):
    """{(peer, background rows): (error per row, mean inputs really spent, mean CPU seconds)}."""
    truth, runs = shapley_truth(case), {}
    for peer in PEERS:
        for size in background_sizes(peer, case, inputs):
            function, start = Counted(case.predict), time.process_time()
            values = [
                run_peer(peer, function, [row], case.background, size, inputs, seed)[0]
                for seed, row in enumerate(case.rows[: len(truth)])
            ]
            seconds = (time.process_time() - start) / len(truth)
            runs[peer, size] = relative_error(np.array(values), truth), function.inputs / len(truth), seconds
    return runs
