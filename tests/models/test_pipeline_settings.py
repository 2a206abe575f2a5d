"""A pipeline is explained with the settings that it was built with."""

import warnings

import numpy as np
import pytest
import torch
import transformers as tr
from PIL import Image

import surewhy as sw
from surewhy.models.adapters import adapt

SMALL = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
SMALL |= {"initializer_range": 0.5}
TEXT = "one two three four five six seven eight nine ten red blue green black white cat dog"


def pipeline(task, config, kind, **settings):
    torch.manual_seed(0)
    if "image_processor" not in settings:
        name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
        settings["tokenizer"] = tr.AutoTokenizer.from_pretrained(name, model_max_length=16)
    return tr.pipeline(task, model=kind(config).eval(), **settings)


def bert(task, problem_type=None, **settings):
    config = tr.BertConfig(**SMALL, num_labels=3, problem_type=problem_type)
    return pipeline(task, config, tr.BertForSequenceClassification, **settings)


@pytest.mark.parametrize(
    ("settings", "n_read"), [({}, 8), ({"hypothesis_template": "{}", "multi_label": True}, 12)]
)
def test_zero_shot_reads_what_fits_beside_its_shortest_hypothesis(settings, n_read):
    model = bert("zero-shot-classification", candidate_labels=["sport", "money and banks"], **settings)
    words, own = TEXT.split(), model(TEXT)
    assert model(" ".join(words[:n_read]))["scores"] == own["scores"]
    assert model(" ".join(words[: n_read - 1]))["scores"] != own["scores"]
    with pytest.warns(UserWarning, match="window"):
        row = sw.explain(model, TEXT, target=own["labels"][0], budget=60)[0]
    assert row.feature_names == tuple(words[:n_read])
    assert row.prediction == pytest.approx(own["scores"][0], abs=1e-5)


@pytest.mark.parametrize(
    ("problem_type", "settings", "scale"),
    [
        (None, {"function_to_apply": "none"}, "raw output"),
        ("regression", {"function_to_apply": "sigmoid"}, "probability"),
        (None, {"truncation": False, "max_length": 3}, "probability"),
    ],
)
def test_text_classification(problem_type, settings, scale):
    model = bert("text-classification", problem_type, **settings)
    row, (own,) = sw.explain(model, "red cat dog")[0], model("red cat dog")
    assert row.output == f"{scale} of class {own['label']!r}"
    assert row.prediction == pytest.approx(own["score"], abs=1e-5)


def test_a_text_regressors_outputs_are_all_explained():
    model = bert("text-classification", "regression")
    own = {one["label"]: one["score"] for one in model("red cat", top_k=None)}
    explained = {one.target: one.prediction for one in sw.explain(model, "red cat").by_row[0]}
    assert explained == pytest.approx(own, abs=1e-5)


@pytest.mark.parametrize("activation", ["sigmoid", "none", None])
def test_image_classification(activation):
    model = pipeline(
        "image-classification",
        tr.ViTConfig(**SMALL, image_size=32, patch_size=16, num_labels=3),
        tr.ViTForImageClassification,
        image_processor=tr.ViTImageProcessor(size={"height": 32, "width": 32}),
        function_to_apply=activation,
    )
    photo = Image.fromarray(np.random.default_rng(0).integers(0, 255, (40, 48, 3), dtype="u1"))
    row, own = sw.explain(model, photo, sw.Image("grid", n_segments=(1, 2)))[0], model(photo)[0]
    assert (row.target, row.prediction) == (own["label"], pytest.approx(own["score"], abs=1e-5))


@pytest.mark.parametrize(
    ("settings", "seen", "read"),
    [
        ({"prefix": "one two "}, "one two red blue cat", "red blue cat"),
        (
            {"prefix": "one ", "tokenizer_encode_kwargs": {"truncation": True, "max_length": 3}},
            "one red blue",
            "red blue",
        ),
        ({"handle_long_generation": "hole", "max_new_tokens": 14}, "blue cat", "blue cat"),
    ],
)
def test_a_generators_prompt(settings, seen, read):
    config = tr.GPT2Config(n_embd=16, n_layer=1, n_head=2, initializer_range=0.5)
    generator = pipeline("text-generation", config, tr.GPT2LMHeadModel, add_special_tokens=False, **settings)
    tokens = generator.tokenizer(seen + " dog", add_special_tokens=False, return_tensors="pt")["input_ids"]
    own = generator.model(tokens).logits[0, -2].log_softmax(0)[tokens[0, -1]].item()
    model = adapt(sw.Answer(generator, "dog"))
    assert model.function(["red blue cat"])[0] == pytest.approx(own, abs=1e-4)
    assert "red blue cat"[slice(*model.reads("red blue cat")[0])] == read


@pytest.mark.parametrize("second", ["green dog", TEXT])
def test_a_pair_is_read_as_the_pipeline_reads_it(second):
    model, pair = bert("text-classification"), {"text": "red cat [SEP] one", "text_pair": second}
    with warnings.catch_warnings(action="ignore"):
        row = sw.explain(model, [tuple(pair.values())], budget=60)[0]
    assert row.prediction == pytest.approx(model(pair, truncation=True)["score"], abs=1e-5)
    assert row.feature_names == ("red", "cat", "one", *second.split()[:9])
    assert row.layout.unread == len(second) - len(" ".join(second.split()[:9]))


def test_a_tokenizers_own_special_tokens_are_no_features():
    model = bert("text-classification")
    model.tokenizer.add_special_tokens({"sep_token": "dog"})
    assert sw.explain(model, "red dog cat")[0].feature_names == ("red", "cat")
    by_token = sw.Text(model.tokenizer)
    assert sw.explain(lambda texts: list(map(len, texts)), "a dog", by_token)[0].feature_names == ("a",)


def test_a_start_token_in_the_prompt_is_not_added_again():
    tokenizer = tr.AutoTokenizer.from_pretrained("distilbert/distilgpt2", add_bos_token=True)
    network = tr.GPT2LMHeadModel(tr.GPT2Config(n_embd=16, n_layer=1, n_head=2, initializer_range=0.5))
    assert tokenizer("red")["input_ids"][0] == tokenizer.bos_token_id
    plain, templated = adapt(sw.Answer(network, " cat", tokenizer=tokenizer)).function(
        ["a", "<|endoftext|>a"]
    )
    assert plain == pytest.approx(templated, abs=1e-5)


@pytest.mark.parametrize("forced", [None, 7])
def test_an_answer_follows_the_token_that_a_decoder_is_forced_to_start_with(forced):
    tokenizer = bert("text-classification").tokenizer
    sizes = {
        "d_model": 16,
        "encoder_layers": 1,
        "decoder_layers": 1,
        "encoder_ffn_dim": 8,
        "decoder_ffn_dim": 8,
    }
    config = tr.BartConfig(
        **sizes, vocab_size=len(tokenizer), init_std=0.5, bos_token_id=tokenizer.cls_token_id
    )
    network = tr.BartForConditionalGeneration(config).eval()
    network.generation_config.forced_bos_token_id = forced
    labels = torch.tensor([[forced or tokenizer.cls_token_id, tokenizer.convert_tokens_to_ids("cat")]])
    logits = network(tokenizer("red", return_tensors="pt")["input_ids"], labels=labels).logits
    own = logits[0, 1].log_softmax(0)[labels[0, 1]].item()
    assert adapt(sw.Answer(network, "cat", tokenizer=tokenizer)).function(["red"])[0] == pytest.approx(
        own, abs=1e-4
    )
