"""Build the games that are not in the cache yet.

python -m benchmarks.baseline.build_games [design|heldout|fresh|further|final|extra]
"""

import sys
import warnings
from functools import cache, partial

import numpy as np
import torch
import transformers
from scipy.special import expit, logit
from skimage.segmentation import slic
from sklearn.datasets import load_digits
from sklearn.ensemble import ExtraTreesRegressor, GradientBoostingRegressor, RandomForestRegressor
from sklearn.neural_network import MLPClassifier
from torch import nn

from benchmarks import datasets, networks
from benchmarks.baseline.games import FOLDER, Game, all_masks, load_games

TABULATED = datasets.DATA.parent / "games" / "games.npz"
MEAL = "The starters were lovely but nothing could save such a bland main course"


@cache
def table(name):
    if name.startswith("synthetic"):
        d = int(name.removeprefix("synthetic"))
        rng = np.random.default_rng(d)
        rows, weights = rng.normal(size=(2000, d)), rng.normal(size=d) / np.sqrt(1 + np.arange(d))
        triples = rows[:, rng.integers(d // 4, size=(12, 3))]
        score = rows @ weights + (triples > 0).all(axis=2) @ rng.normal(0, 3, 12)
        return rows, (score > np.median(score)).astype(int)
    rows, labels = datasets.TABLES[name]()
    return ((rows - rows.mean()) / rows.std().replace(0, 1)).to_numpy(float), labels.to_numpy()


def pair(data, seed):
    """A row and a baseline row of the other class, with the columns in which they differ."""
    rows, labels = table(data)
    rng = np.random.default_rng(seed)
    row, base = (rows[rng.choice(np.flatnonzero(labels == label))] for label in (1, 0))
    return row, base, np.flatnonzero(row != base)


@cache
def fitted(data, kind):
    model = {
        "forest": RandomForestRegressor(40, max_depth=9, max_features="sqrt", random_state=0),
        "extra": ExtraTreesRegressor(40, max_depth=9, max_features="sqrt", random_state=0),
        "boosted": GradientBoostingRegressor(n_estimators=80, max_depth=5, max_features=0.25, random_state=0),
        "network": MLPClassifier((48, 24), max_iter=40, learning_rate_init=3e-3, random_state=0),
    }[kind]
    with warnings.catch_warnings(action="ignore"):
        return model.fit(*table(data))


def trees(data, kind, seed):
    row, base, differing = pair(data, seed)
    model, needs, leaves = fitted(data, kind), [], []
    weight = model.learning_rate if kind == "boosted" else 1 / len(model.estimators_)

    def descend(tree, node, need):
        if tree.children_left[node] < 0:
            needs.append([need.get(j, 0) for j in differing])
            leaves.append(weight * tree.value[node].item())
            return
        j = tree.feature[node]
        kept, absent = (
            (tree.children_left if x[j] <= tree.threshold[node] else tree.children_right)[node]
            for x in (row, base)
        )
        if kept == absent or j in need:
            descend(tree, absent if need.get(j) == -1 else kept, need)
        else:
            descend(tree, kept, need | {j: 1})
            descend(tree, absent, need | {j: -1})

    for member in np.ravel(model.estimators_):
        descend(member.tree_, 0, {})
    return {"": {"needs": np.array(needs, dtype=float), "leaves": np.array(leaves)}}


def network(data, seed):
    row, base, differing = pair(data, seed)
    model = fitted(data, "network")
    (w0, w1, w2), (b0, b1, b2) = model.coefs_, model.intercepts_
    first = {"w0": ((row - base)[:, None] * w0)[differing], "b0": base @ w0 + b0}
    arrays = first | {"w1": w1, "b1": b1, "w2": w2 * [0, 1], "b2": b2 * [0, 1], "column": 1}
    if len(differing) <= 16:  # a long run would be less accurate than the estimates
        arrays["table"] = Game("", truth=differing, **arrays)(all_masks(len(differing)))
    return {"": arrays}


def on_both_scales(log_odds):
    log_odds = np.asarray(log_odds, dtype=float)
    return {"": {"table": expit(log_odds)}, "_logit": {"table": log_odds}}


def class_log_odds(logits, column):
    return logits[:, column] - logits.index_fill(1, torch.tensor(column), -torch.inf).logsumexp(1)


def of_classifier(logits):
    """The top class on both scales, and the runner-up, whose probability has a heavy tail."""
    first, second = logits[-1].topk(2).indices.tolist()
    runner_up = on_both_scales(class_log_odds(logits, second))[""]
    return on_both_scales(class_log_odds(logits, first)) | {"_second": runner_up}


def similarity(embeddings, to):
    return {"": {"table": torch.cosine_similarity(embeddings, to).numpy()}}


def over_segments(model, picture, segments):
    masks, where = torch.tensor(all_masks(segments.max() + 1)), torch.tensor(segments).long()
    layout = torch.channels_last
    batches = ((picture * part[:, None, where]).contiguous(memory_format=layout) for part in masks.split(64))
    model.to(memory_format=layout)
    return torch.cat([model(batch) for batch in batches])


@cache
def digit_network():
    """A small convolutional network for scikit-learn's digits of 8 by 8 pixels."""
    torch.manual_seed(0)
    pixels, digits = map(torch.tensor, load_digits(return_X_y=True))
    pixels = pixels.float().reshape(-1, 1, 8, 8) / 16
    layers = [
        nn.Conv2d(1, 16, 3),
        nn.ReLU(),
        nn.Conv2d(16, 32, 3),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(512, 10),
    ]
    model = nn.Sequential(*layers)
    optimiser = torch.optim.Adam(model.parameters(), 3e-3)
    with torch.enable_grad():
        for batch in torch.randint(1500, (400, 64)):
            optimiser.zero_grad()
            nn.functional.cross_entropy(model(pixels[batch]), digits[batch]).backward()
            optimiser.step()
    return model, pixels[1500:]


def digit(index):
    model, pictures = digit_network()
    rows, columns = np.arange(8) // 2, np.digitize(np.arange(8), [3, 4, 5])
    return of_classifier(over_segments(model, pictures[index], 4 * rows[:, None] + columns))


def segmented(name, size=96, d=13):
    picture = networks.photograph(name, size)
    options = (slic(picture, count, compactness=20, start_label=0) for count in range(12, 40))
    segments = next(one for one in options if one.max() >= d - 1)
    return networks.normalised(picture), np.minimum(segments, d - 1)


def photograph(name):
    return {"": of_classifier(over_segments(networks.resnet(), *segmented(name)))[""]}


def resnet50(name):
    model = networks.Logits(
        transformers.AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
    )
    return of_classifier(over_segments(model, *segmented(name, 64, 12)))


def dino(name):
    """How near the masked picture's embedding stays to the whole one's."""
    model = transformers.AutoModel.from_pretrained("facebook/dinov2-small")
    model.register_forward_hook(lambda module, inputs, output: output.pooler_output)
    embeddings = over_segments(model, *segmented(name, 56, 12))
    return similarity(embeddings, embeddings[-1:])


def vision_transformer(name):
    model = transformers.AutoModelForImageClassification.from_pretrained("google/vit-base-patch16-224")
    model.forward = partial(model.forward, interpolate_pos_encoding=True)
    return of_classifier(over_segments(networks.Logits(model), *segmented(name, 48, 12)))


def over_words(name, kind, text, read, form="{}", query=None):
    """`read(model, tokens)` for each subset of the words, batched by length so that nothing is padded."""
    tokenizer, words = transformers.AutoTokenizer.from_pretrained(name), np.array(text.split())
    model = getattr(transformers, f"AutoModel{kind}").from_pretrained(name)
    texts = [form.format(" ".join(words[mask])) for mask in all_masks(len(words))]
    encoded = tokenizer(texts) if query is None else tokenizer([query] * len(texts), texts)
    lengths = torch.tensor([len(ids) for ids in encoded["input_ids"]])
    parts = [part for length in lengths.unique() for part in torch.where(lengths == length)[0].split(128)]
    outputs = [
        read(model, {key: torch.tensor([ids[i] for i in part]) for key, ids in encoded.items()})
        for part in parts
    ]
    return torch.cat(outputs)[torch.cat(parts).argsort()]


def _logits(model, tokens):
    return model(**tokens).logits


def sentiment(text):
    logits = over_words(networks.SENTIMENT, "ForSequenceClassification", text, _logits)
    return {"": on_both_scales(class_log_odds(logits, 1))[""]}


def relevance(text, query):
    name = "cross-encoder/ms-marco-MiniLM-L6-v2"
    return on_both_scales(over_words(name, "ForSequenceClassification", text, _logits, query=query)[:, 0])


def next_word(text, name="distilbert/distilgpt2"):
    def read(model, tokens):
        return model(**tokens, logits_to_keep=1).logits[:, -1].clone()

    return of_classifier(over_words(name, "ForCausalLM", text, read, "<|endoftext|>{}"))


def meaning(text, name="sentence-transformers/all-MiniLM-L6-v2"):
    """How near the masked sentence's embedding stays to the whole one's."""

    def read(model, tokens):
        return model(**tokens).last_hidden_state.mean(1)

    embeddings = over_words(name, "", text, read)
    return similarity(embeddings, embeddings[-1:])


def answer(text):
    """The first token of an instruction-tuned model's reply."""

    def read(model, tokens):
        start = torch.zeros_like(tokens["input_ids"][:, :1])
        return model(**tokens, decoder_input_ids=start).logits[:, 0]

    return of_classifier(over_words("google/flan-t5-small", "ForSeq2SeqLM", text, read))


def missing_word(text):
    """The word that a masked language model puts at the end."""

    def read(model, tokens):
        hidden = model.distilbert(tokens["input_ids"]).last_hidden_state[:, -3]
        return model.vocab_projector(model.vocab_layer_norm(model.activation(model.vocab_transform(hidden))))

    return of_classifier(
        over_words("distilbert/distilbert-base-uncased", "ForMaskedLM", text, read, "{} [MASK].")
    )


def retrieval(text, query):
    def read(model, tokens):
        return model(**tokens).last_hidden_state.mean(1)

    name = "intfloat/e5-small-v2"
    return similarity(over_words(name, "", text, read, "passage: {}"), over_words(name, "", "", read, query))


def summary(text):
    """The first token of a summary."""

    def read(model, tokens):
        start = torch.zeros_like(tokens["input_ids"][:, :1])
        return model(**tokens, decoder_input_ids=start).logits[:, 0].clone()

    return of_classifier(over_words("google-t5/t5-small", "ForSeq2SeqLM", text, read, "summarize: {}"))


def answerable(text, question):
    """How sure a question-answering model is of where the answer starts."""

    def read(model, tokens):
        starts = model(tokens["input_ids"]).start_logits
        return starts.max(1).values - starts[:, 0]

    name = "distilbert/distilbert-base-cased-distilled-squad"
    return on_both_scales(over_words(name, "ForQuestionAnswering", text, read, query=question))


def formula(kind, seed, d=16):
    """Outputs with a heavy tail, or with an effect that few masks show."""
    rng, masks = np.random.default_rng(seed), all_masks(d)
    first, second = rng.normal(size=(2, d)) * rng.exponential(size=(2, d))
    first, second = ((masks - 0.5) @ (2 * weights / np.linalg.norm(weights)) for weights in (first, second))
    outputs = {
        "lognormal": np.exp(1.5 * first),
        "conjunction": np.tanh(first) + masks[:, :7].all(axis=1),
        "step": (first > 0.8) + 0.1 * second,
        "nearly_linear": first + 0.01 * np.tanh(2 * second + 1),
        "square": first**2 + 0.3 * np.tanh(2 * second + 1),
        "priority": rng.spawn(1)[0].normal(size=d)[masks.argmax(axis=1)],
        "ratio": (3 + first) / (0.1 + second - second.min()),
        "maximum": (masks * rng.pareto(1.5, d)).max(axis=1),
        "exception": np.abs(first) + 2 * (masks[:, :4].all(axis=1) & ~masks[:, 4:6].any(axis=1)),
        "agreement": (first * second > 0) + 1.5 * (masks[:, :3].all(axis=1) & ~masks[:, 3:6].any(axis=1)),
        "distance": np.hypot(first - 0.3, second),
        "rough": np.tanh(first) + 0.03 * (1 + seed % 4) * rng.normal(size=2**d),
        "capped": np.clip(first, -0.5, 1) * (1 + masks[:, 0] * np.abs(second)),
    }
    return {"": {"table": outputs[kind]}}


def tabulated(outputs):
    return {"": {"table": outputs}}


def narrowed(name):
    """A design game's first 12 features, so that a large budget sees a quarter of all masks."""
    games = (game for game in load_games(f"design_{name}") if game.d > 12)
    return {
        game.name.removeprefix(f"design_{name}"): {"table": game.arrays["table"][-(2**12) :]}
        for game in games
    }


def design():
    if TABULATED.exists():
        for name, values in np.load(TABULATED).items():
            log_odds = logit(np.clip(values.astype(float), 1e-30, 1 - 1e-7))
            yield name, partial(tabulated, values)
            yield f"{name.replace('image', 'picture')}_logit", partial(tabulated, log_odds)
            if name in ("image_rocket", "text_hotel"):  # few features: the others stay in place
                yield f"{name.replace('image', 'picture')}_part", partial(tabulated, values[-(2**11) :])
    for index in range(3):
        yield f"picture_digit{index}", partial(digit, index)
    passage = "Bread rises because yeast turns sugar into gas that the dough then traps"
    yield "text_relevance", partial(relevance, passage, "why does bread rise")
    yield "text_gpt", partial(next_word, "After the long walk he was thirsty and drank a glass of")
    for name in ("picture_digit0", "picture_digit1", "text_relevance"):
        yield f"{name}_part", partial(narrowed, name)
    for kind in ("lognormal", "conjunction", "step", "nearly_linear", "square", "priority"):
        for seed in range(2):
            yield f"formula_{kind}{seed}", partial(formula, kind, seed)
    for seed in range(6):
        yield f"formula_rough{seed}", partial(formula, "rough", seed, 12 + seed % 3)
    for data in ("cancer", "digits", "crime", "synthetic60"):
        yield f"forest_{data}", partial(trees, data, "forest", 1)
        yield f"boosted_{data}", partial(trees, data, "boosted", 2)
        yield f"network_{data}", partial(network, data, 3)


def heldout():
    """No architecture of a text or image model, no formula and no table here is among the design's."""
    yield (
        "text_meaning0",
        partial(meaning, "Our train was late again although the staff were very kind about it"),
    )
    yield (
        "text_meaning1",
        partial(meaning, "The central bank raised interest rates to slow the rise in house prices"),
    )
    yield "text_flan0", partial(answer, "Positive or negative? This phone is not cheap yet never fails me")
    yield "text_flan1", partial(answer, "Anna lives in Rome and Tom in Paris. Where does Tom live?")
    for name in ("coffee", "chelsea"):
        yield f"picture_resnet50{name}", partial(resnet50, name)
    yield "picture_dino", partial(dino, "astronaut")
    for kind in ("ratio", "maximum", "exception"):
        for seed in range(2):
            yield f"formula_{kind}{seed}", partial(formula, kind, seed)
    for data in ("wine", "german", "synthetic40", "synthetic120"):
        yield f"forest_{data}", partial(trees, data, "extra", 31)
        yield f"boosted_{data}", partial(trees, data, "boosted", 32)
        yield f"network_{data}", partial(network, data, 33)


def fresh():
    """More inputs and formulas."""
    yield (
        "text_meaning",
        partial(meaning, "Heavy snow closed the mountain road before the rescue team could get through"),
    )
    yield "text_flan", partial(answer, "Is this spam? Claim your free prize now by calling this number")
    yield (
        "text_sentiment",
        partial(sentiment, "A slow start hardly spoils this warm and oddly moving little story"),
    )
    yield "picture_resnet50", partial(resnet50, "rocket")
    yield "picture_digit", partial(digit, 7)
    for kind in ("agreement", "distance", "capped", "exception"):
        for seed in (2, 3):
            yield f"formula_{kind}{seed}", partial(formula, kind, seed)


def further():
    """Three more text models, and more inputs to four earlier models."""
    yield (
        "text_missing",
        partial(missing_word, "Because it was raining hard outside she went back for her yellow"),
    )
    passage = "Volcanoes erupt when molten rock and gas force their way up through cracks"
    yield "text_retrieval", partial(retrieval, passage, "query: why do volcanoes erupt")
    yield (
        "text_summary",
        partial(summary, "Police said the bridge will stay shut until engineers finish their checks"),
    )
    review = "Never dull but not quite the masterpiece that its loud fans claim"
    yield "text_sentiment", partial(sentiment, review)
    yield "picture_resnet50astronaut", partial(resnet50, "astronaut")
    yield "picture_resnet50motorcycle", partial(resnet50, "motorcycle")
    yield "picture_dino", partial(dino, "coffee")
    yield "picture_digit", partial(digit, 11)
    yield "picture_digit23", partial(digit, 23)
    yield "picture_resnet18", partial(photograph, "astronaut")
    yield "text_gpt", partial(next_word, "The doctor looked at the scan and told him that his leg was")
    yield "text_flan", partial(answer, "Yes or no? Whales live in water but breathe air like us")
    for kind in ("ratio", "maximum", "exception", "lognormal", "step", "capped", "rough"):
        yield f"formula_{kind}", partial(formula, kind, 9)


def final():
    """Four new models, and new inputs to six earlier ones. Nothing was fitted on them."""
    yield "text_flan0", partial(answer, "True or false? Spiders have six legs just as all insects do")
    yield "text_flan1", partial(answer, "Sport or politics? The minister cheered as the team won the cup")
    review = "Hardly original and far too long though the ending almost redeems it"
    yield "text_sentiment", partial(sentiment, review)
    sentence = "She poured the boiling water over the leaves and made some"
    yield "text_gpt2", partial(next_word, f"Then {sentence.lower()}", "openai-community/gpt2")
    sentence = "Farmers fear that another dry summer will ruin most of their wheat"
    yield "text_meaning", partial(meaning, sentence, "sentence-transformers/all-MiniLM-L12-v2")
    passage = "The old lighthouse was built in 1874 and closed a century later"
    yield "text_answerable", partial(answerable, passage, "When was it built?")
    yield "text_missing", partial(missing_word, "He could not read the small print so he put on his")
    yield "picture_vit", partial(vision_transformer, "chelsea")
    yield "picture_resnet50", partial(resnet50, "camera")
    yield "picture_dino", partial(dino, "rocket")
    for index in (31, 47):
        yield f"picture_digit{index}", partial(digit, index)
    for kind in ("ratio", "maximum", "exception", "lognormal", "step", "capped", "rough"):
        yield f"formula_{kind}", partial(formula, kind, 14)


def extra():
    """For `timing`, and for the experiments on reliability."""
    yield "text_meal", partial(sentiment, MEAL)
    for name in ("motorcycle", "chelsea", "rocket", "coffee"):
        yield f"image_{name}", partial(photograph, name)


if __name__ == "__main__":
    groups = {group.__name__: group for group in (design, heldout, fresh, further, final, extra)}
    for group in sys.argv[1:] or groups:
        for name, recipe in groups[group]():
            if not (FOLDER / f"{group}_{name}.npz").exists():
                with torch.no_grad():
                    for suffix, arrays in recipe().items():
                        game = Game(f"{group}_{name}{suffix}", **arrays)
                        game.save()
                        print(f"{game.name}: {game.d} features", flush=True)
