import pickle
import signal
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.error import HTTPError

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression

import surewhy as sw
from tests.servers import Reply, serving

ROWS = pd.DataFrame(np.random.default_rng(0).normal(size=(150, 6)), columns=list("abcdef"))
TEXT = "one good film with a bad end"


def score(rows):
    x = np.asarray(rows, float)
    return 1 / (1 + np.exp(-(x[:, 0] * x[:, 1] + x[:, 2] - np.abs(x[:, 3]))))


def sentiment(texts):
    return [text.count("good") * 1.5 - text.count("bad") * len(text) / 30 for text in texts]


class Billed:
    """A paid model. Every instance has the same name and code."""

    def __init__(self, function):
        self.function, self.sizes = function, []

    def __call__(self, batch):
        answers = self.function(batch)
        self.sizes.append(len(batch))
        return answers

    @property
    def paid(self):
        return sum(self.sizes)


def explain(model, **options):
    return sw.explain(model, ROWS[:2], ROWS, **{"budget": 1000} | options)


def mlflow_like(request):
    table = request.body["dataframe_split"]
    return {"predictions": score(pd.DataFrame(table["data"], columns=table["columns"])).tolist()}


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "calls.db"


def test_every_kind_of_result_equals_the_local_one():
    remote, decision = sw.Remote(score, max_rows=5000, concurrency=2), sw.Decision(favourable=1)
    assert np.array_equal(explain(remote).values, explain(score).values)
    for make, read in [
        (lambda f: sw.reasons(f, ROWS[:2], ROWS, decision=decision), lambda r: r.to_frame()),
        (lambda f: sw.counterfactuals(f, ROWS[:2], ROWS, decision=decision), lambda c: c.to_frame()),
        (lambda f: sw.audit.scaffolding(f, ROWS[:50]), lambda a: pd.DataFrame([[a.verdict, a.feature]])),
    ]:
        pd.testing.assert_frame_equal(read(make(remote)), read(make(score)))


def test_every_kind_of_batch():
    sparse = csr_array(np.maximum(ROWS.to_numpy()[:20], 0))
    polars = pl.DataFrame(ROWS[:10].to_dict("list"))
    image = np.random.default_rng(0).random((8, 8, 3))
    for model, *arguments in [
        (sentiment, TEXT),
        (score, polars[:1], polars),
        (lambda texts: ["yes" if "good" in one else "no" for one in texts], TEXT),
        (lambda x: score(x.toarray()), sparse[:1], sparse),
        (
            lambda x: np.asarray(x).mean(axis=(1, 2, 3)) ** 2,
            image,
            sw.Image(np.arange(64).reshape(8, 8) // 16),
        ),
    ]:
        ours, local = sw.explain(sw.Remote(model), *arguments), sw.explain(model, *arguments)
        assert np.allclose(ours.values, local.values) and ours[0].output == local[0].output


def test_mixed_columns_and_an_estimators_classes(mixed_frame):
    def model(rows):
        return rows["age"] * (rows["city"] == "Oslo") + rows["children"].isna() + rows["grade"].cat.codes

    ours, local = (sw.explain(f, mixed_frame[:1], mixed_frame[:20]) for f in (sw.Remote(model), model))
    assert np.array_equal(ours.values, local.values)
    fitted = LogisticRegression().fit(ROWS, np.where(ROWS["a"] > 0, "yes", "no"))
    ours, local = (explain(f, budget=300)[0] for f in (sw.Remote(fitted, max_rows=500), fitted))
    assert (ours.output, ours.outcome) == (local.output, local.outcome)


def test_requests_are_bounded_and_concurrent():
    together = threading.Barrier(4, timeout=30)
    model = Billed(lambda x: (together.wait(), score(x))[1])
    assert np.array_equal(sw.Remote(model, concurrency=4, max_rows=10)(ROWS[:120]), score(ROWS[:120]))
    assert model.sizes == [10] * 12


def test_a_function_is_retried_by_its_errors_kind():
    errors = [ConnectionError(), HTTPError("http://127.0.0.1/", 429, "", {"Retry-After": "0"}, None)]

    def flaky(rows):
        answers, rows[:] = score(rows), 0
        if errors:
            raise errors.pop()
        return answers

    assert np.array_equal(sw.Remote(flaky, concurrency=1)(ROWS), score(ROWS))
    for error, seen in [(KeyError("a"), KeyError), (HTTPError("", 401, "", {}, None), sw.RemoteError)]:
        errors[:] = [error]
        with pytest.raises(seen):
            sw.Remote(flaky, concurrency=1)(ROWS)


def test_a_function_that_hangs_times_out():
    released = threading.Event()
    with pytest.raises(sw.RemoteError, match=r"timeout=0\.01 s\. That was try 2"):
        sw.Remote(lambda x: released.wait(30), timeout=0.01, retries=1)(ROWS[:2])
    released.set()


def test_a_rerun_pays_only_for_checks(cache):
    first, again = Billed(score), Billed(score)
    results = [explain(sw.Remote(one, cache=cache)) for one in (first, again)]
    assert np.array_equal(results[0].values, results[1].values)
    assert 0 < again.paid <= 0.03 * first.paid <= 0.03 * results[0].n_evaluations


def test_the_cap_covers_every_call_and_loses_nothing(cache):
    model, runs = Billed(score), 0
    while True:
        before, runs = model.paid, runs + 1
        try:
            result = explain(remote := sw.Remote(model, cache=cache, max_calls=700))
            break
        except sw.CallLimitError:
            assert model.paid - before == remote.n_calls <= 700
    assert runs == 4 and model.paid <= 1.05 * result.n_evaluations
    assert np.array_equal(result.values, explain(score).values)


def test_the_cap_stops_an_audit_and_may_be_raised():
    model = Billed(score)
    remote = sw.Remote(model, max_calls=200, max_rows=5000)
    with pytest.raises(sw.CallLimitError, match="max_calls=200"):
        sw.audit.scaffolding(remote, ROWS[:50])
    assert model.paid <= 200
    remote.max_calls = None
    audit = sw.audit.scaffolding(remote, ROWS[:50])
    assert model.paid <= audit.n_evaluations + 10


def test_a_kill_loses_only_what_was_under_way(cache):
    script = (
        "import sys, numpy as np, surewhy as sw\n"
        "remote = sw.Remote(sys.argv[1], cache=sys.argv[2], concurrency=2, max_rows=10)\n"
        "remote(np.arange(4000.).reshape(-1, 2))"
    )

    def answer(request):
        if len(server.received) == 100:
            process.kill()
        return {"predictions": np.sum(request.body["inputs"], axis=1).tolist()}

    with serving(answer) as server:
        process = subprocess.Popen([sys.executable, "-c", script, server.url + "/invocations", cache])
        assert process.wait(120) == -signal.SIGKILL
        rerun, rows = sw.Remote(server.url + "/invocations", cache=cache), np.arange(4000.0).reshape(-1, 2)
        assert np.array_equal(rerun(rows), rows.sum(axis=1))
    assert rerun.n_calls <= 1000 + 50


@pytest.mark.parametrize("wrapped", [False, True])
@pytest.mark.parametrize("kind", ["numbers", "rare flips"])
def test_the_cache_hides_no_randomness(cache, kind, wrapped):
    """A flip in one answer of five passes the 96 repeats with a chance below 1e-9."""
    rng = np.random.default_rng(0)

    def noisy(texts):
        if kind == "numbers":
            return sentiment(texts) + rng.normal(0, 0.01, len(texts))
        return ["yes" if ("good" in one) != (rng.random() < 0.2) else "no" for one in texts]

    results, models = [], [Billed(noisy), Billed(noisy)]
    for model in models:
        remote = sw.Remote(model, cache=cache, concurrency=1, max_rows=500)
        results.append(sw.explain((lambda x, f=remote: f(x)) if wrapped else remote, TEXT, budget=2000)[0])
    assert all(one.noise > 0 and one.status != "exact" for one in results)
    assert np.array_equal(results[0].values, results[1].values)
    assert models[1].paid <= 32 + 8 + 96 * (kind != "numbers") + 0.02 * models[0].paid


def test_a_random_model_gives_no_draw_twice():
    rng = np.random.default_rng(0)
    remote = sw.Remote(lambda x: score(x) + rng.normal(0, 0.1, len(x)), concurrency=1, max_rows=500)
    assert len(np.unique([remote(ROWS[:5]) for _ in range(4)])) == 20
    explainer = sw.Explainer(remote, ROWS, budget=500)
    assert explainer.explain(ROWS[:1])[0].prediction != explainer.explain(ROWS[:1])[0].prediction


def test_a_model_that_turns_random_is_seen(cache):
    rng = np.random.default_rng(0)
    assert sw.explain(sw.Remote(Billed(sentiment), cache=cache), TEXT)[0].status == "exact"
    noisy = Billed(lambda texts: sentiment(texts) + rng.normal(0, 0.001, len(texts)))
    assert sw.explain(sw.Remote(noisy, cache=cache), TEXT)[0].noise > 0


@pytest.mark.parametrize("other", [lambda x: score(x) * 1.001, lambda x: np.c_[1 - score(x), score(x) ** 2]])
def test_another_model_of_the_same_name_gets_its_own_answers(cache, other):
    models = [Billed(one) for one in (score, other, score)]
    for model in models:
        remote = sw.Remote(model, cache=cache, max_rows=500)
        assert np.array_equal(explain(remote).values, explain(model.function).values)
    assert models[2].paid < 0.05 * models[0].paid


def test_another_random_model_gets_its_own_answers(cache):
    rng = np.random.default_rng(0)
    for shift in (0, 0.05):  # five times the noise
        model = Billed(lambda x, shift=shift: score(x) + shift + rng.normal(0, 0.01, len(x)))
        row = explain(sw.Remote(model, cache=cache, concurrency=1, max_rows=500))[0]
        assert row.base_value == pytest.approx(score(ROWS).mean() + shift, abs=0.02)


def test_a_change_that_shows_late_stops_the_run_and_the_rerun_is_right(cache):
    rows = np.arange(1000.0)[:, None]
    sw.Remote(Billed(lambda x: x[:, 0]), cache=cache)(rows)
    remote = sw.Remote(Billed(lambda x: np.minimum(x[:, 0], 600)), cache=cache)
    remote(rows[:500])
    with pytest.raises(sw.RemoteError, match="no longer gives"):
        remote(rows[500:])
    assert np.array_equal(remote(rows), np.minimum(rows[:, 0], 600))


def test_a_model_that_is_replaced_under_an_explainer():
    model = Billed(score)
    explainer = sw.Explainer(sw.Remote(model, max_rows=500), ROWS, budget=300)
    explainer.explain(ROWS[:1])
    model.function = lambda x: 1 - score(x)
    with pytest.raises(sw.RemoteError, match="new Explainer"):
        explainer.explain(ROWS[:1])


def test_other_code_or_another_version_shares_nothing(cache):
    rows = ROWS.to_numpy()
    sw.Remote(lambda x: x[:, 0], cache=cache)(rows)
    for remote in [
        sw.Remote(lambda x: x[:, 0] + (x[:, 1] > 2.5), cache=cache),
        sw.Remote(lambda x: x[:, 0], cache=cache, version="2"),
    ]:
        assert np.array_equal(remote(rows), remote.model(rows)) and remote.n_calls == len(rows)


def test_a_nan_is_not_kept(cache):
    with pytest.raises(sw.ModelOutputError):
        explain(sw.Remote(Billed(lambda x: score(x) * np.nan), cache=cache))
    explain(sw.Remote(Billed(score), cache=cache, max_rows=500))


def test_the_guard_still_sees_a_model_that_sorts():
    with pytest.raises(sw.InputError, match="place in the batch"):
        sw.explain(sw.Remote(lambda texts: sentiment(sorted(texts))), "bad but good")


def test_threads_may_share_it():
    explainer = sw.Explainer(sw.Remote(score, max_rows=100), ROWS, budget=300)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda i: explainer.explain(ROWS[i % 2 :][:1]).values[0], range(4)))
    assert np.array_equal(results[2:], explain(score, budget=300).values)


def test_a_job_with_workers_shares_the_cap_and_keeps_no_secret(tmp_path, cache, monkeypatch):
    monkeypatch.setenv("MODEL_TOKEN", "s3cret")
    from joblib.externals.loky import get_reusable_executor

    get_reusable_executor().shutdown()  # workers keep the environment in which they started
    authorised = lambda one: one.headers["Authorization"] == "Bearer s3cret"  # noqa: E731
    with serving(lambda one: mlflow_like(one) if authorised(one) else Reply(status=401)) as server:
        options = {"token_env": "MODEL_TOKEN", "cache": cache, "max_rows": 500}
        remote = sw.Remote(server.url + "/invocations", max_calls=3500, **options)
        job = {"budget": 400, "shard_rows": 2, "n_jobs": 2}
        with pytest.raises(sw.CallLimitError):
            sw.batch(remote, ROWS[:8], ROWS, tmp_path / "job", **job)
        assert sum(len(one.body["dataframe_split"]["data"]) for one in server.received) <= 3500
        remote.max_calls = None
        shards = sw.batch(remote, ROWS[:8], ROWS, tmp_path / "job", **job)
        sw.report(shards, tmp_path / "report.html")
    local = sw.explain(score, ROWS[:8], ROWS, budget=400)
    assert np.array_equal(np.vstack([one.values for one in shards]), local.values)
    written = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert not any(b"s3cret" in content for content in [*written, pickle.dumps(remote)])


def test_a_refused_row_fails_alone_and_an_outage_stops_the_job(tmp_path):
    rows, status = ROWS[:3].assign(a=[0, 99, 1]), [503]

    def answer(request):
        refused = any(row[0] == 99 for row in request.body["dataframe_split"]["data"])
        return Reply("a is too large", status[0]) if refused else mlflow_like(request)

    with serving(answer) as server:
        remote = sw.Remote(server.url + "/invocations", max_rows=500, retries=1)
        with pytest.raises(sw.RemoteError, match="503"):
            sw.batch(remote, rows, ROWS, tmp_path, budget=300)
        status[0] = 400
        failures = sw.batch(remote, rows, ROWS, tmp_path, budget=300).failures()
    assert failures["row"].tolist() == [1] and "a is too large" in failures["error"][0]


def test_a_file_that_is_no_cache_is_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("my notes " * 100)
    with sqlite3.connect(tmp_path / "own.db") as database:
        database.execute("CREATE TABLE loans (id)")
    for path in (tmp_path / "notes.txt", tmp_path / "own.db"):
        before = path.read_bytes()
        with pytest.raises(sw.InputError, match="as a cache"):
            sw.Remote(score, cache=path)
        assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (3, {}, "not int"),
        ("model.pkl", {}, "must be http"),
        ("http://127.0.0.1/score", {}, "how to talk"),
        (score, {"concurrency": 0}, "concurrency"),
        (score, {"max_rows": 2.5}, "max_rows"),
        (score, {"cache": True}, "cache must be"),
        (score, {"cache": "no/such/folder.db"}, "does not exist"),
        (score, {"token_env": "HOME"}, "URL only"),
        (score, {"classes": ["a", "a"]}, "classes"),
    ],
)
def test_bad_arguments(model, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        sw.Remote(model, **options)
