"""Estimators in several threads, over one background and one cache."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import surewhy as sw
from surewhy.attribution.background import Background
from surewhy.attribution.estimators.estimator import Estimate, Problem

TABLE = np.random.default_rng(0).normal(size=(80, 150))
# The method, the background's shape and the budget. Some are large enough for a BLAS to use its threads.
JOBS = [
    (sw.Shapley(), (80, 150), 20_000),
    (sw.Shapley(), (6, 16), 200_000),
    (sw.Shapley(), (1, 12), 200),
    (sw.Lime(), (80, 150), 2000),
    (sw.BayesLime(focused=True), (80, 150), 2000),
    (sw.BayesShap(), (80, 150), 2000),
] * 2


def model(x):
    return np.tanh(x[:, 1] * x[:, 2] + x.mean(axis=1))[:, None]


def fresh_state():
    shapes = {shape for _, shape, _ in JOBS}
    return {(n, d): (Background(TABLE[:n, :d], np.ones(d, bool), np.ones(d, bool)), {}) for n, d in shapes}


def run(job, state):
    method, shape, left = JOBS[job]
    (background, shared), rng = state[shape], np.random.default_rng(job)
    row, codes = rng.normal(size=shape[1]), background.codes
    estimator = method.start(
        Problem(len(row), model(row[None])[0], model(codes), np.zeros(1), rng, background, row, shared=shared)
    )
    while left and len(batch := estimator.propose(left, left)):
        donors = 0 if batch.donors is None else batch.donors.reshape(len(batch), -1)
        estimator.update(model(np.where(batch.keep, row, codes[donors, np.arange(len(row))])))
        left -= len(batch)
    (estimate,) = estimator.estimate()
    return np.vstack([estimate.values, estimate.standard_error, estimate.correlation_matrix()])


@pytest.fixture(scope="module")
def alone():
    return [run(job, fresh_state()) for job in range(len(JOBS))]


def test_threads_get_the_numbers_of_one_thread(alone):
    state = fresh_state()
    with ThreadPoolExecutor(4) as threads:
        np.testing.assert_equal(list(threads.map(lambda job: run(job, state), range(len(JOBS)))), alone)


def test_the_cache_pickles(alone):
    state = fresh_state()
    run(3, state)
    state = pickle.loads(pickle.dumps(state))
    assert set(state[80, 150][1]) == {"additive fit", "covariates", "controls", "tails"}
    np.testing.assert_equal([run(0, state), run(3, state)], [alone[0], alone[3]])


def test_the_correlation_matrix_is_built_once():
    estimate = Estimate(np.ones(2), np.ones(2), correlation=lambda: np.eye(2))
    assert estimate.correlation_matrix() is estimate.correlation_matrix()
