"""`sw.cite` beside ContextCite's method with twice the calls, on a real instruction model.

python -m benchmarks.citing.contextcite MODEL design|heldout N_QUESTIONS BUDGET [without_hints]

Answers are kept in ~/.cache/surewhy/citing, with the time that each took, so that a run resumes.
"""

import hashlib
import json
import sys
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from scipy import stats
from sklearn.linear_model import Lasso
from sklearn.preprocessing import StandardScaler

import surewhy as sw
from benchmarks.citing.questions import KINDS, question
from surewhy.attribution.maskers import passages
from surewhy.attribution.perturbations import Perturbations
from surewhy.models.language_models import load_network, load_tokenizer, sentence_scorer

FIRST_SEEDS = {"design": 0, "heldout": 3_000}
MEASURES = (
    "every source in the top three",
    "the sources lead",
    "removal cost",
    "CPU seconds",
    "wall seconds",
)
FOLDER = Path.home() / ".cache/surewhy/citing"


def clocks():
    return np.array([time.process_time(), time.perf_counter()])


class Recorded:
    """One question's scorer. `spent` is the processor and wall time that its calls first took."""

    def __init__(self, network, tokenizer, one, path):
        self.bound, self.path = passages.BoundPassages(one.messages, one.sentences, [one.answer]), path
        ends = self.inputs(np.array([[True], [False]]).repeat(len(one.sentences), axis=1))
        self.model, self.spent, self.waited = sentence_scorer(network, tokenizer, None, ends), 0, 0
        self.tokenizer = tokenizer
        self.known = dict(map(json.loads, path.read_text().splitlines())) if path.exists() else {}

    def inputs(self, masks):
        return self.bound.render([(0, Perturbations(masks))])

    def __call__(self, inputs):
        keys = [hashlib.sha256(json.dumps(one).encode()).hexdigest()[:20] for one in inputs]
        for key, one in zip(keys, inputs, strict=True):
            if key not in self.known:
                start = clocks()
                self.known[key] = [float(self.model.function([one])[0, 0]), *(clocks() - start)]
                self.waited += clocks() - start
                with self.path.open("a") as file:
                    print(json.dumps([key, self.known[key]]), file=file)
        records = np.array([self.known[key] for key in keys])
        self.spent += records[:, 1:].sum(axis=0)
        return records[:, 0]


def ours(scorer, one, budget, seed):
    result = sw.cite(scorer, one.messages, one.sentences, one.answer, budget=budget, rng=seed)
    assert result.n_evaluations <= budget
    return result.ranking(0)[:3]


def without_hints(scorer, one, budget, seed):
    """The search alone, with no head start for passages that share words with the answer."""
    with patch.object(passages, "shared_words", lambda *_: None):
        return ours(scorer, one, budget, seed)


def contextcite(scorer, one, budget, seed):
    """As in the authors' package: the answer's log-odds per token, standardised masks, and alpha = 0.01."""
    n_tokens = len(scorer.tokenizer.tokenize(one.answer))
    masks = np.random.default_rng([seed, 1]).random((2 * budget, len(one.sentences))) < 0.5
    logs = np.minimum(scorer(scorer.inputs(masks)), -1e-9)
    scaler = StandardScaler().fit(masks)
    lasso = Lasso(alpha=0.01, max_iter=100_000).fit(
        scaler.transform(masks), (logs - np.log(-np.expm1(logs))) / n_tokens
    )
    return np.argsort(-lasso.coef_ / scaler.scale_, kind="stable")[:3].tolist()


def judged(find, scorer, one, budget, seed):
    """The `MEASURES` of one method on one question."""
    scorer.spent, scorer.waited, start = 0, 0, clocks()
    top = find(scorer, one, budget, seed)
    seconds = clocks() - start - scorer.waited + scorer.spent
    without = ~np.isin(np.arange(len(one.sentences)), top)
    full, removed = scorer(scorer.inputs(np.array([np.ones_like(without), without])))
    return (
        set(one.planted) <= set(top),
        set(one.planted) == set(top[: len(one.planted)]),
        full - removed,
        *seconds,
    )


def with_interval(values):
    return f"{np.mean(values):+.2f} +/- {stats.t.isf(0.025, len(values) - 1) * stats.sem(values):.2f}"


def main(name, split, n_questions, budget, ablation=None):
    torch.set_num_threads(1)
    network, tokenizer = load_network(name).to(torch.bfloat16), load_tokenizer(name)
    (folder := FOLDER / name.replace("/", "--")).mkdir(parents=True, exist_ok=True)
    seeds = range(FIRST_SEEDS[split], FIRST_SEEDS[split] + int(n_questions))
    methods, lines = [contextcite, ours, *[without_hints] * bool(ablation)], []
    for seed in seeds:
        one = question(seed)
        scorer = Recorded(network, tokenizer, one, folder / f"{seed}.jsonl")
        lines.append([judged(method, scorer, one, int(budget), seed) for method in methods])
    table, kinds = np.array(lines, dtype=float), np.array([question(seed).kind for seed in seeds])
    print(
        f"{name}, {len(seeds)} {split} questions: ours with {budget} calls, and ContextCite with twice that"
    )
    for j, measure in enumerate(MEASURES):
        print(measure)
        for i, method in enumerate(methods):
            by_kind = ", ".join(f"{kind} {table[kinds == kind, i, j].mean():.2f}" for kind in KINDS)
            gap = f", gap {with_interval(table[:, i, j] - table[:, 0, j])}" if i else ""
            print(f"  {method.__name__}: {table[:, i, j].mean():.3f}{gap} ({by_kind})")


if __name__ == "__main__":
    main(*sys.argv[1:])
