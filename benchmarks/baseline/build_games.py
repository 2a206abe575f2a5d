"""Build the games that are not in the cache yet. It takes about ten minutes on one core."""

import warnings
from functools import cache, partial

import numpy as np
import torch
from skimage.segmentation import slic
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from sklearn.neural_network import MLPClassifier

from benchmarks import datasets, networks
from benchmarks.baseline.games import FOLDER, Game, all_masks

TABULATED = datasets.DATA.parent / "games" / "games.npz"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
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
    if name == "mnist":  # pooled to 14 by 14
        pixels, digits = networks.mnist()
        return torch.nn.functional.avg_pool2d(pixels, 2).flatten(1).numpy()[:2500], digits.numpy()[:2500] % 2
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
    return {"needs": np.array(needs, dtype=float), "leaves": np.array(leaves)}


def network(data, seed):
    row, base, differing = pair(data, seed)
    model = fitted(data, "network")
    (w0, w1, w2), (b0, b1, b2) = model.coefs_, model.intercepts_
    first = {"w0": ((row - base)[:, None] * w0)[differing], "b0": base @ w0 + b0}
    return first | {"w1": w1, "b1": b1, "w2": w2 * [0, 1], "b2": b2 * [0, 1], "column": 1}


@torch.inference_mode()
def picture_table(model, picture, segments):
    masks = torch.tensor(all_masks(segments.max() + 1))
    column, where = model(picture[None]).argmax(), torch.tensor(segments).long()
    layout = torch.channels_last
    batches = ((picture * part[:, None, where]).contiguous(memory_format=layout) for part in masks.split(128))
    model.to(memory_format=layout)
    return {"table": torch.cat([model(batch).softmax(1)[:, column] for batch in batches]).numpy()}


def digit(index):
    picture = networks.mnist()[0][4000 + index]
    band = np.digitize(np.arange(28), [10, 14, 18])
    return picture_table(networks.digit_network(), picture, 4 * band[:, None] + band)


def segmented(name):
    picture = networks.photograph(name, 96)
    options = (slic(picture, count, compactness=20, start_label=0) for count in range(12, 30))
    segments = next(one for one in options if one.max() >= 12)
    return networks.normalised(picture), np.minimum(segments, 12)


def photograph(name):
    return picture_table(networks.resnet(), *segmented(name))


@torch.inference_mode()
def sentence(text, query=None):
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    name = networks.SENTIMENT if query is None else RERANKER
    tokenizer = AutoTokenizer.from_pretrained(name)
    model, words = AutoModelForSequenceClassification.from_pretrained(name), np.array(text.split())
    texts = [" ".join(words[mask]) for mask in all_masks(len(words))]
    encoded = tokenizer(texts) if query is None else tokenizer([query] * len(texts), texts)
    lengths, outputs = np.array([len(ids) for ids in encoded["input_ids"]]), np.empty(len(texts), np.float32)
    for length in np.unique(lengths):
        for part in torch.tensor(np.flatnonzero(lengths == length)).split(128):
            logits = model(
                **{key: torch.tensor([ids[i] for i in part]) for key, ids in encoded.items()}
            ).logits
            outputs[part.numpy()] = logits.softmax(1)[:, 1] if query is None else logits[:, 0]
    return {"table": outputs}


def recipes():
    if TABULATED.exists():
        for name, values in np.load(TABULATED).items():
            yield f"tune_{name}", partial(dict, table=values)
    for use, tables in {
        "tune": ["cancer", "crime", "synthetic60"],
        "test": ["german", "digits", "mnist"],
    }.items():
        for data in tables + ["synthetic50", "synthetic120", "synthetic200"] * (use == "test"):
            yield f"{use}_forest_{data}", partial(trees, data, "forest", 1)
            yield f"{use}_boosted_{data}", partial(trees, data, "boosted", 2)
            yield f"{use}_network_{data}", partial(network, data, 3)
    for index in range(5):
        yield f"{'tune' if index < 2 else 'test'}_digit_{index}", partial(digit, index)
    yield (
        "test_text_meal",
        partial(sentence, MEAL),
    )
    yield "test_image_motorcycle", partial(photograph, "motorcycle")
    passage = "Bread rises because yeast turns sugar into gas that the dough then traps"
    yield "test_text_relevance", partial(sentence, passage, "why does bread rise")
    yield (
        "test_text_novel",
        partial(sentence, "I never expected to enjoy this slow and strange little novel so much"),
    )
    yield "test_image_cat", partial(photograph, "chelsea")
    for use, seed, widths in (("trial", 11, (80, 160)), ("trial2", 21, (70, 140)), ("fresh", 31, (90, 180))):
        for data in ("cancer", "crime", "digits", "mnist", "wine", *(f"synthetic{d}" for d in widths)):
            yield f"{use}_forest_{data}", partial(trees, data, "forest", seed)
            yield f"{use}_boosted_{data}", partial(trees, data, "boosted", seed + 1)
        for data in ("crime", "wine"):
            yield f"{use}_network_{data}", partial(network, data, seed + 2)
    yield "trial_digit_5", partial(digit, 5)
    yield "trial_text_phone", partial(sentence, "This phone is not cheap yet its battery never lets me down")
    yield "trial_image_rocket", partial(photograph, "rocket")
    for index in (6, 7):
        yield f"fresh_digit_{index}", partial(digit, index)
    yield (
        "fresh_text_train",
        partial(sentence, "Our train was late again although the staff were kind about it"),
    )
    yield "fresh_image_coffee", partial(photograph, "coffee")


if __name__ == "__main__":
    for name, recipe in recipes():
        if not (FOLDER / f"{name}.npz").exists():
            game = Game(name, **recipe())
            game.save()
            print(f"{name}: {game.d} features", flush=True)
