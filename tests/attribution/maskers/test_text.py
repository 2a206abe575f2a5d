import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import surewhy as sw
from surewhy.attribution.maskers.text import PATTERNS, split
from surewhy.attribution.perturbations import Perturbations
from surewhy.models.adapters import adapt
from tests.oracles import Recorder

FAMILY = "\U0001f468\u200d\U0001f469\u200d\U0001f467"


def lengths(texts):
    return [len(text) for text in texts]


def masked(text, keep, masker=None):
    bound = (masker or sw.Text()).bind(text, adapt(lengths))
    return bound.render([(0, Perturbations(np.array([keep], dtype=bool)))])[0]


@pytest.mark.parametrize(
    ("text", "units", "parts"),
    [
        ("", "words", []),
        ("  ", "words", []),
        ("fine", "words", ["fine"]),
        ("?!...", "words", ["?!..."]),
        ("Don't pay 1,200.50, ever!", "words", ["Don't", "pay", "1,200.50", ",", "ever", "!"]),
        ("我很喜欢GPU。", "words", ["我", "很", "喜", "欢", "GPU", "。"]),
        (f"wow{FAMILY}👍🏽🇳🇴❤️", "words", ["wow", FAMILY, "👍🏽", "🇳🇴", "❤️"]),
        ("बहुत अच्छी cafe\u0301", "words", ["बहुत", "अच्छी", "cafe\u0301"]),
        (
            'It cost 3.5. "Why?" he said\nNew line',
            "sentences",
            ["It cost 3.5.", '"Why?"', "he said", "New line"],
        ),
        ("很好。不好。", "sentences", ["很好。", "不好。"]),
        ("ae\u0301 c", "characters", ["a", "e\u0301", "c"]),
    ],
)
def test_units(text, units, parts):
    model = Recorder(lengths)
    row = sw.explain(model, text, sw.Text(units))[0]
    assert list(row.feature_names) == parts == [text[start:end] for start, end in row.layout.spans]
    assert model.batches[0][0] == text
    assert row.status == "exact"
    assert row.base_value + row.values.sum() == pytest.approx(len(text))


@given(st.text(max_size=30), st.sampled_from(list(PATTERNS)), st.randoms())
def test_spans_hold_all_but_white_space_and_deletion_removes_only_its_own(text, units, random):
    parts = [text[start:end] for start, end in split(text, units)]
    assert "".join("".join(parts).split()) == "".join(text.split())
    assert masked(text, [True] * len(parts), sw.Text(units)) == text
    keep = [random.random() < 0.5 for _ in parts]
    kept = "".join(part for part, stays in zip(parts, keep, strict=True) if stays)
    assert "".join(masked(text, keep, sw.Text(units)).split()) == "".join(kept.split())


@pytest.mark.parametrize(
    ("text", "keep", "expected"),
    [
        ("a b c", [0, 1, 1], "b c"),
        ("a b c", [1, 0, 1], "a c"),
        ("a b c", [0, 0, 0], ""),
        ("a (b", [1, 0, 1], "a b"),
        ("a\nb c", [1, 0, 1], "a\nc"),
        ("好不好", [1, 0, 1], "好好"),
    ],
)
def test_deletion_neither_doubles_spaces_nor_joins_words(text, keep, expected):
    assert masked(text, keep) == expected


def test_replacement_and_fixed_text():
    assert masked("a b, c", [1, 0, 1, 0], sw.Text(replacement="[MASK]")) == "a [MASK], [MASK]"
    assert masked("Q: one two A:", [0, 1], sw.Text([(3, 6), (7, 10)])) == "Q: two A:"
    assert masked("Q: one two A:", [0], sw.Text(lambda text: [(3, 10)])) == "Q: A:"


def test_repeated_words_are_separate_features():
    row = sw.explain(lambda texts: [t.endswith("x no") for t in texts], "no x no")[0]
    np.testing.assert_allclose(row.values, [0, 0.5, 0.5], atol=1e-12)
    assert row.conditions == ("no (at 0)", "x", "no (at 5)")


@pytest.mark.parametrize("container", [list, np.array, pd.Series, pl.Series])
def test_the_model_gets_the_container_and_batch_size_it_was_given(container):
    texts, model = container(["one two three four five six seven", "eight"]), Recorder(lengths)
    result = sw.explain(model, texts, batch_size=32)
    assert {type(batch) for batch in model.batches} == {type(texts)}
    assert max(map(len, model.batches)) == 32
    assert [len(row.values) for row in result] == [7, 1]


def test_a_result_keeps_its_layout_when_saved(tmp_path):
    sw.explain(lengths, "two words").save(tmp_path / "e")
    layout = sw.load(tmp_path / "e")[0].layout
    assert (layout.text, layout.spans.tolist(), layout.unread) == ("two words", [[0, 3], [4, 9]], 0)


@pytest.mark.parametrize(
    ("inputs", "units", "message"),
    [
        (["a", None], "words", "Row 1 of inputs is None"),
        ([], "words", "no text"),
        ("abc", "word", "Did you mean 'words'"),
        ("abc", [(0, 2), (1, 3)], r"span \(1, 3\)"),
        ("abc", [(0, 9)], "3 characters"),
        (["a", "b"], [(0, 1)], "spans for 1 texts, not 2"),
    ],
)
def test_bad_input(inputs, units, message):
    with pytest.raises((ValueError, TypeError), match=message):
        sw.explain(lengths, inputs, sw.Text(units))
