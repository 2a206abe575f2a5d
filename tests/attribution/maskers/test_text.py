import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import surewhy as sw
from surewhy.attribution.maskers.text_units import PATTERNS, split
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
        (["a", ("b", "c")], "words", "mixes single texts and pairs"),
        ([("a", "b")], [(0, 1)], "inputs are pairs"),
        ("abc", "word", "Did you mean 'words'"),
        ("abc", [(0, 2), (1, 3)], r"span \(1, 3\)"),
        ("abc", [(0, 9)], "3 characters"),
        (["a", "b"], [(0, 1)], "spans for 1 texts, not 2"),
    ],
)
def test_bad_input(inputs, units, message):
    with pytest.raises((ValueError, TypeError), match=message):
        sw.explain(lengths, inputs, sw.Text(units))


@pytest.mark.parametrize(
    "sentences",
    [
        ["Dr. Lee came.", "Mrs. O'Neil, e.g. her aunt, did not."],
        ["i met dr. lee.", "it was fine.", "no.", "yes."],
        ["J. R. R. Tolkien moved to the U.S.", "He met A. Smith at St. Mary's at 5 p.m. on Jan. 3."],
        ["See Fig. 2 and No. 5.", "I said no.", "So did I.", "Fact 3.", "Acme Inc. is big."],
        ["1. Take plan B.", "Then add salt, oil etc. and stir.", "It is 20°C.", "Serve."],
    ],
)
def test_abbreviations_end_no_sentence(sentences):
    text = " ".join(sentences)
    assert [text[start:end] for start, end in split(text, "sentences")] == sentences
    assert len(split("\n".join(["Ask the Dr."] * 3), "sentences")) == 3


@given(st.text("ab1 .,(-'好😀\n", max_size=16), st.sampled_from([None, "UNK"]), st.randoms())
def test_masking_never_makes_a_new_run_of_letters(text, replacement, random):
    keep = [random.random() < 0.5 for _ in split(text, "words")]
    runs = re.findall("[ab1UNK]+", masked(text, keep, sw.Text(replacement=replacement)))
    assert set(runs) <= {"UNK", *re.findall("[ab1]+", text)}


def test_the_characters_of_one_word_close_up():
    assert masked("cat,dog", [1, 0, 1, 0, 1, 1, 1], sw.Text("characters")) == "ct dog"


@pytest.mark.parametrize("units", list(PATTERNS))
def test_a_chat_template_always_stays(units):
    template = "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n"
    model = Recorder(lengths)
    row = sw.explain(model, template.format("Hi. A"), sw.Text(units))[0]
    assert "".join(row.feature_names) == "Hi.A"
    assert template.format("") in [text for batch in model.batches for text in batch]


@pytest.mark.parametrize("pair", [tuple, list, np.array, lambda two: {"text": two[0], "text_pair": two[1]}])
def test_both_texts_of_a_pair_are_explained_in_the_form_given(pair, tmp_path):
    def shares_a_word(pairs):
        assert isinstance(pairs[0], dict) == isinstance(pair("ab"), dict)
        texts = [list(one.values()) if isinstance(one, dict) else one for one in pairs]
        return [bool(set(first.split()) & set(second.split())) for first, second in texts]

    sw.explain(shares_a_word, [pair(["red car", "a car"])]).save(tmp_path / "e")
    row = sw.load(tmp_path / "e")[0]
    assert row.feature_names == ("red", "car", "a", "car")
    np.testing.assert_allclose(row.values, [0, 0.5, 0, 0.5], atol=1e-12)
    assert row.layout.text[row.layout.second :] == "a car"


def test_cost_has_no_cliff():
    def calls(text, units):
        return sw.explain(lambda texts: [t.count("1") for t in texts], text, sw.Text(units))[0].n_evaluations

    by_length = [calls(" ".join(f"Fact {i}." for i in range(n)), "sentences") for n in range(8, 12)]
    assert max(by_length) < 1.3 * min(by_length)
    assert calls(" ".join(map(str, range(1_025))), "words") < 4.1 * 1_025
