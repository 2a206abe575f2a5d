import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import surewhy as sw
import surewhy.attribution.cost

ROWS = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 8)), columns=list("abcdefgh"))
DECISION = sw.Decision(favourable=1)


class Counted:
    calls = 0

    def __call__(self, batch):
        self.calls += len(batch)
        if isinstance(batch, list):
            return [np.tanh(text.count("1") / 4 - text.count("2") / 3) for text in batch]
        x = np.asarray(batch)
        return 1 / (1 + np.exp(x[:, 0] * x[:, 1] - x[:, 2] + np.abs(x[:, 3]) - 1))


def words(n):
    return " ".join(f"w{i}" for i in range(n))


@pytest.mark.parametrize(
    ("function", "arguments", "options"),
    [
        (sw.explain, (ROWS[:2], ROWS), {}),
        (sw.explain, (ROWS[:2], ROWS), {"budget": 700}),
        (sw.explain, (ROWS[:2], ROWS), {"method": "lime", "budget": 700}),
        (sw.explain, (ROWS[:1], ROWS[:9]), {}),
        (sw.explain, ([words(4), words(14)],), {}),
        (sw.interactions, (ROWS[:1], ROWS), {"budget": 3000}),
        (sw.reasons, (ROWS[:3], ROWS), {"decision": DECISION}),
        (sw.counterfactuals, (ROWS[:2], ROWS), {"decision": DECISION}),
        (sw.audit.real_rows, (ROWS[:60],), {}),
        (sw.audit.faithfulness, (ROWS[:2], ROWS), {"decision": DECISION}),
    ],
)
def test_a_dry_run_makes_no_call_and_bounds_the_run_from_below(function, arguments, options):
    model = Counted()
    cost = sw.dry_run(function, model, *arguments, **options)
    assert model.calls == 0
    function(model, *arguments, **options)
    assert 0 < cost.least <= model.calls and cost.likely / 10 < model.calls < 10 * cost.likely
    if "budget" in options:
        assert cost.likely == pytest.approx(model.calls, rel=0.05)


def test_a_jobs_dry_run_writes_nothing(tmp_path):
    model, job = Counted(), (ROWS[:6], ROWS, tmp_path / "job")
    cost = sw.dry_run(sw.batch, model, *job, budget=400)
    assert model.calls == 0 and not list(tmp_path.iterdir())
    sw.batch(model, *job, budget=400)
    assert cost.least <= model.calls == pytest.approx(cost.likely, rel=0.15)


def test_a_pilots_answers_are_kept_for_the_run():
    model = Counted()
    remote = sw.Remote(model, max_rows=5000, concurrency=1)
    cost = sw.dry_run(sw.explain, remote, ROWS[:2], ROWS, within=0.02, pilot=2)
    assert cost.likely == sw.explain(remote, ROWS[:2], ROWS, within=0.02).n_evaluations
    assert model.calls < 1.03 * cost.likely


def test_a_long_run_says_so_before_its_first_call(capsys):
    for model, inputs in [
        (sw.Remote(Counted(), max_calls=1), (ROWS, ROWS)),
        (lambda _: 1 / 0, (words(1100),)),
    ]:
        with pytest.raises((sw.CallLimitError, ZeroDivisionError)):
            sw.explain(model, *inputs)
        assert "this is a long run. At least" in capsys.readouterr().err
        with pytest.raises((sw.CallLimitError, ZeroDivisionError)):
            sw.explain(model, *inputs, progress=False)
        assert not capsys.readouterr().err
    sw.explain(sw.Remote(Counted()), words(4))
    assert not capsys.readouterr().err


def test_bad_arguments():
    with pytest.raises(TypeError, match="such as explain"):
        sw.dry_run(Counted(), ROWS, ROWS)
    with pytest.raises(TypeError, match="bugdet"):
        sw.dry_run(sw.explain, Counted(), ROWS, ROWS, bugdet=3)


def test_a_model_that_is_read_costs_one_call_for_each_row(capsys, monkeypatch):
    rows = np.random.default_rng(0).normal(size=(300, 12))
    model = LogisticRegression().fit(rows, rows[:, 0] > 0)
    explainer = sw.Explainer(model, rows, link="logit")
    cost, result = explainer.cost(rows), explainer.explain(rows)
    assert cost.least <= result.n_evaluations <= 1.2 * cost.likely < 1_200
    assert not capsys.readouterr().err
    monkeypatch.setattr(surewhy.attribution.cost, "_LONG_FOR_LOCAL_TABLES", 1_000)
    explainer.explain(rows[:1], link="identity")
    assert 'With link="logit" (--link logit) the values are exact' in capsys.readouterr().err
