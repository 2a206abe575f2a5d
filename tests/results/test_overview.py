from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import surewhy as sw
from surewhy.results.overview import Overview


def test_importance_intervals_cover_the_populations_value():
    """Rows of known attributions plus noise of the stated size. A sound interval fails 1 run in 1,000."""
    template = sw.explain(lambda x: x.sum(axis=1), np.ones(4), np.zeros((1, 4)))[0]
    spreads, noise, runs = np.array([1.0, 0.2, 0.05, 0.0]), np.full(4, 0.1), 300
    truth, rng, covered = spreads * np.sqrt(2 / np.pi), np.random.default_rng(0), np.zeros(4)
    for _ in range(runs):
        estimates = rng.normal(0, spreads, (60, 4)) + rng.normal(0, noise, (60, 4))
        rows = (replace(template, values=values, standard_error=noise) for values in estimates)
        _, low, high = Overview.of(rows).importance()
        covered += (low <= truth) & (truth <= high)
    assert covered.min() >= stats.binom.ppf(0.001 / 4, runs, 0.95)


def test_the_sample_is_drawn_from_all_rows_alike():
    template = sw.explain(lambda x: x.sum(axis=1), np.ones(1), np.zeros((1, 1)))[0]
    overview = Overview.of(replace(template, values=np.array([i / 8_000])) for i in range(8_000))
    sample = overview.sample(0)[0]
    assert len(overview) == 8_000 and len(set(sample)) == 2_000
    assert stats.kstest(sample, "uniform").pvalue > 0.001


def test_texts_are_summarised_by_word():
    def model(texts):
        return [text.lower().count("good") - 3 * text.count("bad") for text in texts]

    result = sw.explain(model, ["Good good film", "bad film", "good", "a film"])
    table = result.importance().set_index("feature")
    sizes = [2, 0, 1, 0]
    assert table.loc["good", ["importance", "n_texts", "mean_where_present"]].tolist() == [0.75, 2, 1.5]
    assert table.high["good"] == pytest.approx(stats.t.interval(0.95, 3, 0.75, stats.sem(sizes))[1])
    assert (table.mean_where_present["bad"], table.importance["film"]) == (-3, 0)
    assert [label.get_text() for label in sw.plot.importance(result, most=2).get_yticklabels()] == [
        "good",
        "bad",
    ]
