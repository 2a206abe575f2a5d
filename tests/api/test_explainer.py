import inspect
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression

import surewhy as sw
from surewhy.attribution.engine.request import ExplainOptions
from tests.oracles import Recorder

RNG = np.random.default_rng(0)
N = 3_000
WHOLE = RNG.integers(0, 9, (N, 8))
BOOK = (
    pd.DataFrame(WHOLE)
    .add_prefix("n")
    .assign(
        city=RNG.choice(["Oslo", "Lima"], N),
        grade=pd.Categorical(RNG.choice(["low", "high"], N), ["low", "high"]),
        opened=pd.Timestamp("2020-01-01") + pd.to_timedelta(RNG.integers(0, 400, N), "D"),
    )
)


def curve(rows):
    rows = np.asarray(rows, dtype=float)
    return np.tanh(rows[:, 0] * rows[:, 1] / 30 - rows[:, 2:].sum(axis=1) / 40)


def risk(rows):
    rows = rows.to_pandas() if isinstance(rows, pl.DataFrame) else rows
    extra = (rows["city"] == "Rome") - (rows["grade"] == "top") / 2 + rows["opened"].dt.year / 2020
    return curve(rows.iloc[:, :8]) * extra.to_numpy()


def assert_same(first, second):
    pd.testing.assert_frame_equal(first.to_frame(), second.to_frame(), check_exact=True)


REQUESTS = {
    "known values": BOOK[5:7],
    "new category": BOOK[:2].assign(city=["Rome", "Bern"]),
    "new level": BOOK[:2].assign(grade=pd.Categorical(["top", "low"])),
    "new date": BOOK[:1].assign(opened=BOOK["opened"][:1] + pd.Timedelta(days=4000)),
    "missing text": BOOK[:1].assign(city=BOOK["city"][:1].mask([True])),
    "fractions": BOOK[:2].assign(n0=[0.5, 7.25]),
    "narrower": BOOK[:2].astype({"n1": "int8"}),
    "other order": BOOK.iloc[:2, ::-1],
    "dict": BOOK.iloc[9].to_dict() | {"n3": 1.5},
}


@pytest.mark.parametrize("groups", [None, {"place": ["city", "grade", "n0"]}])
def test_later_requests_match_explain_and_never_rescore_the_background(groups):
    model, masker = Recorder(risk), sw.Table(BOOK, groups)
    explainer = sw.Explainer(model, masker, budget=400)
    assert model.n_inputs == N + 16  # a few rows are repeated, in case the model is random
    for name, rows in [*REQUESTS.items()] * 2:
        model.batches.clear()
        result = explainer.explain(rows)
        assert model.n_inputs - sum(row.n_evaluations for row in result) <= 32 + 24, (
            name
        )  # checks of a new form
        assert_same(result, sw.explain(risk, rows, masker, budget=400))


def test_the_model_gets_each_requests_own_dtypes():
    model = Recorder(risk)
    explainer = sw.Explainer(model, BOOK, budget=300)
    for name, kind in [("fractions", "float64"), ("known values", "int64")]:
        model.batches.clear()
        explainer.explain(REQUESTS[name])
        assert {str(batch["n0"].dtype) for batch in model.batches} == {kind}


def test_a_model_that_tells_dtypes_apart_gets_a_background_for_each():
    def overflows(rows):
        return rows[:, 0] * rows[:, 1]

    small = (20 * WHOLE[:200, :3]).astype(np.uint8)
    explainer = sw.Explainer(overflows, small)
    for row in (small[0] + 0.5, small[0]):
        assert_same(explainer.explain(row), sw.explain(overflows, row, small))
    assert explainer.explain(small[0] + 0.5)[0].base_value == pytest.approx(overflows(small * 1.0).mean())


FRAME = pd.DataFrame(WHOLE[:300]).add_prefix("n")
NAMED = LogisticRegression().fit(FRAME, curve(FRAME) > 0)


@pytest.mark.parametrize(
    ("model", "rows", "background"),
    [
        (lambda rows: curve(rows[:, :]), WHOLE[:2], FRAME),
        (lambda rows: rows["n0"] * rows["n1"], FRAME[:2], WHOLE[:300]),
        (NAMED, FRAME[:2], WHOLE[:300]),
        (NAMED, WHOLE[:2], FRAME),
        (NAMED, FRAME[:2], FRAME.mean()),
        (curve, WHOLE[:2] + 2**60, WHOLE[:300]),
        (risk, pl.from_pandas(REQUESTS["new category"]), pl.from_pandas(BOOK)),
        (lambda texts: [len(text) % 5 for text in texts], ["one two three", "four"], None),
        (curve, WHOLE[:2], sw.Array(0)),
    ],
)
def test_every_container_matches_explain(model, rows, background):
    explainer = sw.Explainer(model, background, budget=300)
    for _ in range(2):
        assert_same(explainer.explain(rows), sw.explain(model, rows, background, budget=300))


def test_a_request_overrides_options_for_itself_only():
    explainer = sw.Explainer(NAMED, FRAME, link="logit", budget=300, rng=3)
    other = {"link": "identity", "method": "lime", "target": False, "rng": 4}
    assert_same(
        explainer.explain(FRAME[:2], **other), sw.explain(NAMED, FRAME[:2], FRAME, budget=300, **other)
    )
    assert_same(
        explainer.explain(FRAME[:2]), sw.explain(NAMED, FRAME[:2], FRAME, link="logit", budget=300, rng=3)
    )


def test_its_defaults_are_those_of_explain():
    defaults = {name: one.default for name, one in inspect.signature(sw.explain).parameters.items()}
    held = asdict(ExplainOptions()) | {"method": ExplainOptions().method.name, "link": "identity"}
    del held["letter"]
    assert held == {name: defaults[name] for name in held}


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((curve, WHOLE), {"withn": 0.1}, "Did you mean 'within'"),
        ((curve, WHOLE), {"link": "probit"}, "link: 'probit'"),
        ((lambda rows: rows[:, 0] * np.nan, WHOLE), {}, "NaN or infinity"),
        ((NAMED, FRAME.iloc[:, :3]), {}, "feature names"),
    ],
)
def test_a_mistake_shows_when_it_is_made(arguments, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        sw.Explainer(*arguments, **options)


def test_it_keeps_the_background_as_it_was():
    table = WHOLE[:100].astype(float)
    explainer, before = sw.Explainer(curve, table, budget=300), sw.explain(curve, WHOLE[0], table, budget=300)
    table[:] = 0
    assert_same(explainer.explain(WHOLE[0]), before)


def test_a_pickled_copy_is_still_prepared():
    explainer = sw.Explainer(Recorder(risk), BOOK, budget=300, rng=None)
    before = explainer.explain(BOOK[:2])
    explainer.model.function.batches.clear()
    copy = pickle.loads(pickle.dumps(explainer))
    assert_same(copy.explain(BOOK[:2]), before)
    assert copy.model.function.n_inputs == sum(row.n_evaluations for row in before)


@pytest.fixture
def eager_switching():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


@pytest.mark.usefixtures("eager_switching")
@pytest.mark.parametrize("method", ["shapley", "lime"])
def test_threads_get_the_same_values_and_score_the_background_once(method):
    model, requests = Recorder(risk), [*REQUESTS.values()] * 2
    explainer = sw.Explainer(model, BOOK, eager=False, method=method, budget=400)
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(explainer.explain, requests))
    assert N <= model.n_inputs - sum(row.n_evaluations for result in results for row in result) < N + 200
    for rows, result in zip(requests, results, strict=True):
        assert_same(result, sw.explain(risk, rows, BOOK, method=method, budget=400))


@pytest.mark.usefixtures("eager_switching")
def test_threads_never_see_a_torch_module_in_training_mode():
    import torch

    module = torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.Dropout(0.5), torch.nn.Linear(16, 1))
    explainer = sw.Explainer(module, WHOLE[:50] * 1.0, budget=300, batch_size=20)
    with ThreadPoolExecutor(4) as pool:
        assert not any(result[0].noise for result in pool.map(explainer.explain, WHOLE[:12] * 1.0))
    assert module.training and module[1].training


def test_a_label_that_one_request_meets_does_not_reach_the_next():
    def grade(rows):
        return np.where(rows[:, 0] > 50, "odd", np.where(rows[:, 1] > 4, "high", "low"))

    explainer = sw.Explainer(grade, WHOLE[:50, :3])
    assert explainer.explain([99, 0, 0])[0].target == "odd"
    assert_same(explainer.explain([0, 8, 0]), sw.explain(grade, [0, 8, 0], WHOLE[:50, :3]))


def test_plans_match_counterfactuals_and_reuse_the_background():
    model = Recorder(risk)
    explainer = sw.Explainer(model, BOOK)
    for name in ("known values", "new category", "known values"):
        model.batches.clear()
        plans = explainer.counterfactuals(REQUESTS[name], target=(0.9, None), count=1)
        assert model.n_inputs - sum(row.n_evaluations for row in plans) <= 24  # the guard
        assert_same(plans, sw.counterfactuals(risk, REQUESTS[name], BOOK, target=(0.9, None), count=1))


@dataclass(frozen=True)
class OwnMethod:
    name, additive = "own", True
    focused: bool = True

    def start(self, problem):
        return sw.Shapley(focused=self.focused).start(problem)


def test_refine_asks_for_a_method_of_the_users_own():
    explainer = sw.Explainer(curve, WHOLE, method=OwnMethod())
    rough = explainer.explain(WHOLE[0], budget=300)
    with pytest.raises(sw.InputError, match=r"'own'.*Pass that object as method"):
        sw.refine(rough, curve, WHOLE[0], WHOLE, budget=600)
    finer = sw.refine(rough, curve, WHOLE[0], WHOLE, method=OwnMethod(), budget=600)
    assert finer[0].half_width.max() < rough[0].half_width.max()
    assert_same(explainer.refine(rough, WHOLE[0], budget=600), finer)


def test_a_warning_names_the_users_line():
    with pytest.warns(sw.PrecisionWarning) as caught:
        sw.explain(curve, WHOLE[0], WHOLE, within=1e-9, budget=300)
    assert caught[0].filename == __file__
