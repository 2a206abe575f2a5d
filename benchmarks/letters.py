"""Do other seeds give the same letters, and what does settling them cost?

    python -m benchmarks.letters [--book 0] [--models logistic boosted] [--rows 40] [--seeds 10]

A letter agrees if its reasons are the commonest ones for that applicant, in the same order. It differs
in silence if it does not, and neither it nor a letter of the commonest kind declares a tie for the
features that moved.
"""

import argparse
import time
import warnings
from collections import Counter
from itertools import zip_longest

import numpy as np

import surewhy as sw
from benchmarks.loan_book import lending_model, loan_book

N_TRAIN, CUTOFF = 10_000, 0.3


def compare(kind, book_seed, n_rows, n_seeds):
    book, defaulted = loan_book(N_TRAIN + 20 * n_rows, book_seed)
    train, new = book[:N_TRAIN], book[N_TRAIN:]
    model = lending_model(kind, train, defaulted[:N_TRAIN])
    denied = new[model.predict_proba(new)[:, 1] >= CUTOFF][:n_rows]
    explainer = sw.Explainer(model, train, decision=sw.Decision(adverse=1, cutoff=CUTOFF))
    started = time.process_time()
    with warnings.catch_warnings(action="ignore", category=sw.PrecisionWarning):
        runs = [explainer.reasons(denied, rng=seed) for seed in range(n_seeds)]
    seconds, counts, inputs = time.process_time() - started, Counter(), []
    for letters in zip(*runs, strict=True):
        usual = Counter(letter.features for letter in letters).most_common(1)[0][0]
        usual_ties = {name for letter in letters if letter.features == usual for name in letter.tied}
        for letter in letters:
            moved = {
                name for pair in zip_longest(letter.features, usual) if len(set(pair)) > 1 for name in pair
            } - {None}
            counts["the same order"] += not moved
            counts["the same set"] += set(letter.features) == set(usual)
            counts["the same but for declared ties"] += moved <= usual_ties | set(letter.tied)
            counts["declaring a tie"] += bool(letter.tied)
            counts["unsettled"] += not letter.settled
            inputs.append(letter.explanation.n_evaluations)
    shares = ", ".join(f"{name} {n / len(inputs):.1%}" for name, n in counts.items())
    print(f"{kind} ({runs[0].link}), {len(inputs)} letters: {shares}")
    print(
        f"  model inputs: median {np.median(inputs):,.0f}, mean {np.mean(inputs):,.0f}; "
        f"{1000 * seconds / len(inputs):.0f} ms of processor time each",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--book", type=int, default=0, help="the seed of the simulated book")
    parser.add_argument("--models", nargs="+", default=["logistic", "boosted", "forest", "mlp"])
    parser.add_argument("--rows", type=int, default=40)
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args()
    for kind in options.models:
        compare(kind, options.book, options.rows, options.seeds)
