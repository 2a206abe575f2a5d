"""Random models, models with a little jitter, and models that were replaced."""

import numpy as np
import pytest
from scipy.special import expit

import surewhy as sw
from benchmarks.random_models import CASES, SENTENCES, TEXT, tally

pytestmark = pytest.mark.filterwarnings("ignore::surewhy.PrecisionWarning")

ROWS = np.random.default_rng(0).normal(size=(3000, 6))
ROW = np.array([0.1, 1, -1, 0.5, 0, 2])


@pytest.mark.parametrize("case", CASES)
def test_a_random_model_is_not_called_exact_and_its_intervals_cover(case):
    # At the promised 1% and 95%, each of these fails by chance less than once in 500 runs.
    counts = tally(case, runs=12)
    assert counts["exact"] <= 2 and counts["covered"] >= 0.8


def test_what_one_row_shows_holds_for_all():
    rng = np.random.default_rng(0)

    def model(texts):
        return [("good" in text) + 0.1 + ("maybe" in text) * rng.normal(0, 0.1) for text in texts]

    for budget in (None, 40):
        e = sw.explain(model, ["a good film", "maybe good"], budget=budget)
        assert all(row.status != "exact" and row.noise > 0 and row.half_width.all() for row in e)


@pytest.mark.parametrize("options", [{}, {"budget": 500}, {"top": 1}])
def test_a_little_jitter_widens_the_intervals_and_hardly_adds_calls(options):
    rng, asked = np.random.default_rng(0), []

    def hosted(texts):
        asked.extend(texts)
        return 0.1 + 0.8 * np.array(["Paris" in text for text in texts]) + rng.normal(0, 1e-4, len(texts))

    (row,) = e = sw.explain(hosted, TEXT, SENTENCES, **options)
    assert len(asked) == e.n_evaluations <= 50 and row.status != "exact"
    assert (np.abs(row.values - [0.8, 0, 0, 0, 0]) < row.half_width).all() and row.half_width.max() < 2e-3


def test_jitter_that_the_goal_has_no_room_for_is_averaged_away():
    rng = np.random.default_rng(0)

    def hosted(texts):
        return rng.normal(["Paris" in text for text in texts], 0.005)

    rough = sw.explain(hosted, TEXT, SENTENCES)
    (finer,) = sw.refine(rough, hosted, TEXT, SENTENCES, within=0.004)
    assert finer.status == "converged" and finer.half_width.max() <= 0.004 < rough[0].half_width.max()


def test_the_evidence_is_gathered_once_for_all_rows():
    texts = [f"a good film {n}" for n in range(32)]
    e = sw.explain(lambda texts: ["good" in text for text in texts], texts)
    assert {row.status for row in e} == {"exact"} and e.n_evaluations == 32 * (16 + 1) + 96 + 4


def smooth(x):
    return np.tanh(x.sum(axis=1))


def sampled(weights, seed):
    rng = np.random.default_rng(seed)
    return lambda x: 1.0 * (rng.random(len(x)) < expit(x[:, :3] @ weights))


def beside_an_amount(sign):
    return lambda x: np.column_stack([1e7 * x[:, 0], expit(sign * x[:, 1] + x[:, 2] * x[:, 3])])


CHANGES = {
    "a rule that spares the row": lambda: (smooth, lambda x: smooth(x) + (x[:, 0] > 2.5)),
    "a small output beside a large one": lambda: (beside_an_amount(1), beside_an_amount(1.01)),
    "a random model drops a feature": lambda: (sampled([1.5, 1.2, 1], 0), sampled([1.5, 1.2, 0], 1)),
}


@pytest.mark.parametrize("change", CHANGES)
def test_refine_refuses_a_changed_model(change):
    old, new = CHANGES[change]()
    rough = sw.explain(old, ROW, ROWS, budget=2000)
    sw.refine(rough, old, ROW, ROWS, budget=4000)  # refused less than once in 1,000 runs
    with pytest.raises(sw.InputError, match="needs the model that made"):
        sw.refine(rough, new, ROW, ROWS, budget=4000)


@pytest.mark.parametrize("change", CHANGES)
def test_a_resumed_job_refuses_a_changed_model(change, tmp_path):
    old, new = CHANGES[change]()
    new.__name__, new.__qualname__ = old.__name__, old.__qualname__

    def job(model):
        return sw.batch(model, ROWS[:4], ROWS, tmp_path, shard_rows=2, budget=300)

    job(old), job(old)
    with pytest.raises(sw.InputError, match="different model"):
        job(new)


def test_refine_refuses_a_text_model_whose_new_rule_spares_the_whole_text():
    text = " ".join(f"w{n}" for n in range(14))

    def old(texts):
        return np.array([np.sin(len(one)) for one in texts])

    def new(texts):
        return old(texts) + [("w2" in one and "w3" not in one) for one in texts]

    with pytest.raises(sw.InputError, match="needs the model that made"):
        sw.refine(sw.explain(old, text, budget=100), new, text, budget=400)


def test_a_spent_budget_is_not_convergence():
    (row,) = sw.explain(smooth, ROW, ROWS, budget=200)
    assert row.status == "budget_spent" and row.detection_limit >= 3 / 200 and "gone unseen" in str(row)


def test_values_that_masking_cannot_move_are_not_shown_as_findings(tmp_path):
    image = np.random.default_rng(0).random((16, 16, 3)) * [1, 0.8, 0.6] * np.linspace(0.2, 1, 16)[:, None]

    def warmth(images):
        return expit(20 * (images[..., 0] - images[..., 2]).mean(axis=(1, 2)) - 0.2)

    still, moved = (
        sw.explain(warmth, image, sw.Image("grid", n_segments=4, fill=f))[0] for f in ("mean", 0.5)
    )
    assert still.unmoved and still.unsure.all() and not any(one.certain for one in still.reasons())
    assert "Masking everything leaves" in str(still) and not sw.plot.image(still).texts
    assert "In 1 row, masking everything" in sw.report(still, tmp_path / "r.html").read_text("utf-8")
    assert not moved.unmoved and not moved.unsure.any()
    (mixed,) = sw.explain(lambda ts: [0.5 + 0.2 * ("good" in t) - 0.2 * ("bad" in t) for t in ts], "good bad")
    assert mixed.unmoved and not mixed.unsure.any()
