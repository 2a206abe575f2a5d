"""Real models, loaded by name."""

import numpy as np
import pytest
import torch
from PIL import Image
from skimage import data
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer, T5Config, pipeline

import surewhy as sw
from surewhy.models.adapters import adapt
from surewhy.models.evaluator import Evaluator

SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


@pytest.fixture(scope="module")
def sentiment():
    return pipeline("text-classification", SENTIMENT)


def test_a_sentiment_pipeline(sentiment):
    row = sw.explain(sentiment, "a truly awful film")[0]
    assert (row.target, row.feature_names[row.values.argmin()]) == ("POSITIVE", "awful")
    assert row.prediction == pytest.approx(1 - sentiment("a truly awful film")[0]["score"], abs=1e-5)
    assert row.base_value == pytest.approx(sentiment("")[0]["score"], abs=1e-5)


def test_a_tokenizers_tokens(sentiment):
    row = sw.explain(sentiment, "Unwatchable film", sw.Text(sentiment.tokenizer))[0]
    assert "".join(row.feature_names) == "Unwatchablefilm"
    assert len(row.values) == len(sentiment.tokenizer.tokenize("Unwatchable film"))


def test_the_cut_of_a_long_text_is_reported(sentiment):
    short = pipeline("text-classification", sentiment.model, tokenizer=sentiment.tokenizer, max_length=5)
    with pytest.warns(UserWarning, match="cuts 9 characters from text 0"):
        row = sw.explain(short, "a good film but dull")[0]
    assert (row.feature_names, row.layout.unread) == (("a", "good", "film"), 9)
    assert row.prediction == pytest.approx(sentiment("a good film")[0]["score"], abs=1e-5)
    assert adapt(sentiment).reads("word " * 600) == [(0, 510 * 5 - 1)]


def test_zero_shot_labels_keep_their_columns(sentiment):
    options = {"tokenizer": sentiment.tokenizer, "candidate_labels": ["b", "a", "c"]}
    classifier = pipeline("zero-shot-classification", sentiment.model, **options)
    row, answer = sw.explain(classifier, "two words", target="a")[0], classifier("two words")
    assert row.prediction == pytest.approx(answer["scores"][answer["labels"].index("a")], abs=1e-5)


def test_an_image_pipeline_and_its_bare_model():
    classifier = pipeline("image-classification", "microsoft/resnet-18")
    photo, masker = Image.fromarray(data.chelsea()), sw.Image("grid", n_segments=(1, 2))
    best, pixels = (
        classifier(photo)[0],
        classifier.image_processor(photo, return_tensors="pt")["pixel_values"],
    )
    for model, inputs in ((classifier, photo), (classifier, data.chelsea()), (classifier.model, pixels)):
        row = sw.explain(model, inputs, masker)[0]
        assert (row.target, row.prediction) == (best["label"], pytest.approx(best["score"], abs=1e-4))
    with pytest.raises(sw.InputError, match="masker=Image"):
        sw.explain(classifier, "cat.jpg")


def test_a_causal_models_answer():
    generator = pipeline("text-generation", "distilbert/distilgpt2")
    row = sw.explain(sw.Answer(generator, " Obama said"), "Today President Barack")[0]
    tokens = generator.tokenizer("Today President Barack Obama said", return_tensors="pt")["input_ids"]
    logs = generator.model(tokens).logits[0, -3:-1].log_softmax(1)
    assert row.prediction == pytest.approx((logs[0, tokens[0, -2]] + logs[1, tokens[0, -1]]).item(), abs=1e-3)
    assert row.feature_names[row.values.argmax()] == "Barack"
    with pytest.raises(sw.InputError, match="Answer"):
        sw.explain(generator, "Today")
    with pytest.raises(sw.InputError, match="reads 1,024"):
        Evaluator(adapt(sw.Answer(generator, " x")))(["word " * 1100])


def test_an_encoder_decoders_answer():
    tokenizer = AutoTokenizer.from_pretrained(SENTIMENT)
    sizes = {"d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 1, "num_heads": 2}
    network = AutoModelForSeq2SeqLM.from_config(T5Config(**sizes, decoder_start_token_id=0)).eval()
    row = sw.explain(sw.Answer(network, "yes sir", tokenizer=tokenizer), "is it so")[0]
    labels = torch.tensor([tokenizer("yes sir", add_special_tokens=False)["input_ids"]])
    loss = network(input_ids=torch.tensor([tokenizer("is it so")["input_ids"]]), labels=labels).loss
    np.testing.assert_allclose(row.prediction, -2 * loss.item(), rtol=1e-5)
