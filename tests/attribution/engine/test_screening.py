import numpy as np
import pytest

import surewhy as sw
from benchmarks.citing.simulated import finds_all, long_text
from tests.oracles import Recorder, assert_covers, exact_shapley

DOCUMENT, SENTENCES = " ".join(f"Fact {i} holds." for i in range(120)), sw.Text("sentences")


def both(texts):
    return [4.0 * ("Fact 3 " in text and "Fact 77 " in text) + len(text) / 5_000 for text in texts]


def tangled(x):
    return np.tanh(x[:, 5] + x[:, 20] * x[:, 33] - x[:, 8] * x.mean(axis=1) + np.sin(np.arange(40)) @ x.T / 9)


def grouped_truth(model, found, d):
    players = np.full(d, len(found))
    players[found] = range(len(found))
    return exact_shapley(
        lambda x: model(x[:, players]), np.ones(len(found) + 1), np.zeros((1, len(found) + 1))
    )


def test_two_of_120_sentences_and_the_rest(tmp_path):
    model = Recorder(both)
    result = sw.explain(model, DOCUMENT, SENTENCES, method="screen", top=2, budget=48)
    result.save(tmp_path / "e")
    (row,) = sw.load(tmp_path / "e")
    assert model.n_inputs == result.n_evaluations <= 48
    assert row.feature_names == ("Fact 3 holds.", "Fact 77 holds.", "the rest")
    assert (row.screening.found.tolist(), row.screening.n_parts, row.status) == ([3, 77], 120, "exact")
    np.testing.assert_allclose(row.values, [2, 2, len(DOCUMENT) / 5_000], atol=0.01)
    assert "2 of 120 parts" in str(row)
    assert "Fact 77 holds.</mark>" in row._repr_html_()
    assert "Fact 77 holds." in sw.report(result, tmp_path / "r.html").read_text("utf-8")
    assert "77" in [label.get_text() for label in sw.plot.text(row).texts]


@pytest.mark.parametrize("game", ["both of two", "either of two", "sum of two"])
def test_planted_parts_are_found(game):
    """Were each found 98% of the time, this would fail once in 2,400."""
    assert sum(finds_all(game, 0.1, seed) for seed in range(8)) >= 6


def test_a_missed_part_shows_in_the_rest():
    (row,) = sw.explain(both, DOCUMENT, SENTENCES, method="screen", top=1)
    assert row.values[-1] > 2
    assert "The rest matters" in str(row)


@pytest.mark.parametrize("masker", [sw.Array(0), np.zeros((1, 40))], ids=["array", "table"])
def test_values_are_those_of_the_game_with_the_rest_as_one(masker):
    (row,) = sw.explain(tangled, np.ones(40), masker, method="screen", top=4)
    np.testing.assert_allclose(row.values, grouped_truth(tangled, row.screening.found, 40), atol=1e-12)


def test_intervals_hold_for_a_random_model():
    def covered(seed):
        noise = np.random.default_rng(seed)

        def model(x):
            return tangled(x) + 0.02 * noise.normal(size=len(x))

        (row,) = sw.explain(model, np.ones(40), sw.Array(0), method="screen", top=2, budget=31, rng=seed)
        truth = grouped_truth(tangled, row.screening.found, 40)
        return (row.low <= truth) & (truth <= row.high)

    assert_covers(np.array(list(map(covered, range(40)))), high=1)


def test_refine_narrows_the_same_features_or_searches_for_more():
    arguments = tangled, np.ones(40), sw.Array(0)
    rough = sw.explain(*arguments, method="screen", top=8, budget=120)
    finer = sw.refine(rough, *arguments, budget=900)[0]
    assert rough[0].half_width.max() > 0
    assert (finer.feature_names, finer.status) == (rough[0].feature_names, "exact")
    np.testing.assert_allclose(finer.values, grouped_truth(tangled, finer.screening.found, 40), atol=1e-12)
    assert len(sw.refine(rough, *arguments, top=2)[0].values) == 3


def test_two_levels_explain_2000_words_in_under_1000_calls():
    found, calls = long_text(0, seed=0)
    assert found
    assert calls < 1_000


def test_the_top_words_of_a_long_text_without_full_stops():
    text = " ".join(f"w{j}" for j in range(1_500))
    options = {"method": "screen", "top": 2}

    def model(texts):
        return [("w700" in one.split()) - 0.5 * ("w31" in one.split()) for one in texts]

    result = sw.explain(model, text, **options)
    assert result[0].feature_names == ("w31", "w700", "the rest")
    cost = sw.dry_run(sw.explain, model, text, **options)
    assert cost.least <= result.n_evaluations < 2 * cost.likely < 600


def test_an_images_other_segments_become_one():
    photo, masker = np.ones((16, 16)), sw.Image("grid", n_segments=64, fill=0)
    (row,) = sw.explain(lambda x: x[:, 2, 4], photo, masker, method="screen")
    assert row.values[row.layout.segments].sum() == 4 == row.values[row.layout.segments][2:4, 4:6].sum()


@pytest.mark.parametrize("text", ["", "one", "one two three"])
def test_a_few_parts_are_all_valued(text):
    (row,) = sw.explain(lambda texts: list(map(len, texts)), text, method="screen")
    assert row.feature_names == tuple(text.split())
    assert "Screening" not in str(row)


def test_refusals():
    with pytest.raises(sw.InputError, match="least budget that would do is 24"):
        sw.explain(both, DOCUMENT, SENTENCES, method="screen", top=2, budget=12)
    assert sw.explain(both, DOCUMENT, SENTENCES, method="screen", top=2, budget=24).n_evaluations <= 24
    with pytest.raises(sw.InputError, match="needs one baseline"):
        sw.explain(tangled, np.ones(40), np.eye(40), method="screen")
