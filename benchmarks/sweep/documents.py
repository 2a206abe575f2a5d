"""The sweep's cells on long texts and large images, where the peer is shap's Kernel on the same parts."""

import numpy as np

import surewhy as sw
from benchmarks.sweep.clock import clock, error_of, time_to_error
from benchmarks.sweep.problems import model_for
from benchmarks.tabular.peers import run_peer


def _compare(interface, model, inputs, masker, render, truth):
    e, ours, share = clock(lambda m: sw.explain(m, inputs, masker), model)
    d = len(truth)

    def attempt(calls):
        def work(model):
            def game(masks):
                return np.concatenate(
                    [model(render(masks[i : i + 16] > 0)) for i in range(0, len(masks), 16)]
                )

            return run_peer("Kernel", game, np.ones((1, d)), np.zeros((1, d)), 1, calls, 0)

        values, seconds, _ = clock(work, model)
        return error_of(values, truth), seconds

    seconds = time_to_error(attempt, 3 * d, error_of(e[0].values, truth))
    yield {
        "interface": interface,
        "seconds": ours,
        "in model": share,
        "peer": "shap Kernel",
        "its seconds": seconds,
    }


def text(name, n_words, _):
    numeric, words = model_for(name, n_words), np.array([f"word{j}" for j in range(n_words)], dtype=object)
    places = {word: j for j, word in enumerate(words)}

    def model(texts):
        present = np.zeros((len(texts), n_words))
        for row, one in zip(present, texts, strict=True):
            row[[places[word] for word in one.split()]] = 1
        return numeric(present)

    truth = numeric.truth(np.ones((1, n_words)), np.zeros((1, n_words)))[0]
    yield from _compare(
        "string",
        model,
        [" ".join(words)],
        sw.Text(),
        lambda masks: [" ".join(words[m]) for m in masks],
        truth,
    )


def image(name, n_segments, _, side=1024):
    numeric, across = model_for(name, n_segments), round(n_segments**0.5)
    picture, step = np.full((side, side, 3), 255, np.uint8), side // across
    segments = np.arange(side)[:, None] // step * across + np.arange(side) // step

    def model(images):
        return numeric(images[:, ::step, ::step, 0].reshape(len(images), -1) / 255)

    def render(masks):
        return masks[:, segments, None] * picture

    truth = numeric.truth(np.ones((1, n_segments)), np.zeros((1, n_segments)))[0]
    yield from _compare("array", model, picture[None], sw.Image(segments, fill=0), render, truth)
