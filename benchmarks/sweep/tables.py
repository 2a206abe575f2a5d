"""The sweep's cells on tables."""

import contextlib
import io
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

import surewhy as sw
from benchmarks.sweep.clock import EXACT, clock, error_of, time_to_error
from benchmarks.sweep.problems import BACKGROUND_ROWS, CONTAINERS, OpenModel, model_for, table
from benchmarks.tabular.peers import run_peer
from surewhy.cli.main import main as command_line

PEER_ROWS = 4  # peers work row by row, so their time for more rows is scaled up from these


def scaled(work, model, n_rows):
    """work(model, n) on a few rows, and its seconds for n_rows, with set-up counted once."""
    values, one, _ = clock(lambda m: work(m, 1), model)
    if n_rows == 1:
        return values, one
    values, few, _ = clock(lambda m: work(m, PEER_ROWS), model)
    return values, one + max(few - one, one / 20) / (PEER_ROWS - 1) * (n_rows - 1)


def best_shapley_peer(model, rows, background, truth, target):
    import shap

    d, times = rows.shape[1], {}
    if d <= 12:
        times["shap Exact"] = scaled(
            lambda m, n: shap.ExactExplainer(m, background)(rows[:n], silent=True), model, len(rows)
        )[1]
    least = {"Kernel": min(2 * d + 10, 2**d), "Permutation": 2 * d + 2, "Sampling": d / 5}
    if d >= 500:  # one round of the others takes minutes here, and has a larger error
        least = {"Sampling": least["Sampling"]}
    elif target <= EXACT:
        least = {"Kernel": least["Kernel"]}
    for peer, coalitions in least.items():

        def attempt(inputs, peer=peer):
            values, seconds = scaled(
                lambda m, n: run_peer(peer, m, rows[:n], background, len(background), inputs, 0),
                model,
                len(rows),
            )
            return error_of(values, truth[: len(values)]), seconds / len(rows)

        times[f"shap {peer}"] = len(rows) * time_to_error(attempt, int(coalitions * len(background)), target)
    return min(times.items(), key=lambda item: item[1])


def through_command_line(name, rows, background, *options):
    """CSV in and CSV out, without the interpreter's start-up."""
    with tempfile.TemporaryDirectory() as folder:
        script, data, known, out = (Path(folder) / file for file in ("m.py", "d.csv", "b.csv", "out.csv"))
        script.write_text(
            f"from benchmarks.sweep.tables import as_passed, model_for\n"
            f"f = as_passed(model_for({name!r}, {rows.shape[1]}))"
        )
        CONTAINERS["pandas"](rows).to_csv(data, index=False)
        CONTAINERS["pandas"](background).to_csv(known, index=False)
        arguments = [
            "explain",
            f"{script}:f",
            str(data),
            "--background",
            str(known),
            "--out",
            str(out),
            *options,
        ]
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            return clock(lambda _: command_line(arguments, standalone_mode=False), None)[1]


def _interfaces(name, rows, background, method):
    """{interface: (seconds, model's share)}, and the values."""
    model, times = model_for(name, rows.shape[1]), {}
    for interface, wrap in list(CONTAINERS.items())[: 1 if len(rows) > 10_000 else None]:
        given = wrap(rows), wrap(background)
        e, *times[interface] = clock_ours(lambda m, given=given: sw.explain(m, *given, method=method), model)
    if 1 < len(rows) <= 10_000:
        times["command line"] = through_command_line(name, rows, background, "--method", method), np.nan
    return times, e.values


def shapley(name, columns, n_rows):
    model, rows, background = (
        model_for(name, columns),
        table(n_rows, columns, 1),
        table(BACKGROUND_ROWS, columns, 0),
    )
    times, values = _interfaces(name, rows, background, "shapley")
    truth = model.truth(rows[:20], background)
    peer, seconds = best_shapley_peer(
        model, rows, background, truth, max(error_of(values[:20], truth), EXACT)
    )
    extra = {}
    if name != "free":
        extra["TreeExplainer"] = clock(lambda _: model.truth(rows, background), None)[1]
    for interface, (ours, share) in times.items():
        yield {
            "interface": interface,
            "seconds": ours,
            "in model": share,
            "peer": peer,
            "its seconds": seconds,
        } | extra


def lime(name, columns, n_rows):
    from lime.lime_tabular import LimeTabularExplainer

    model, rows, background = model_for(name, columns), table(n_rows, columns, 1), table(1000, columns, 0)
    times, values = _interfaces(name, rows, background, "lime")
    # The two limits differ a little, so each tool's error is its scatter between two seeds.
    again = sw.explain(model, rows[:20], background, method="lime", rng=1).values
    target = error_of(values[:20], again)

    def run(model, n, samples, seed):
        explainer = LimeTabularExplainer(
            background, "regression", feature_selection="none", random_state=seed
        )
        found = [
            explainer.explain_instance(row, model, num_features=columns, num_samples=samples)
            for row in rows[:n]
        ]
        return np.array([[weight for _, weight in sorted(one.local_exp[1])] for one in found])

    def attempt(samples):
        first, seconds = scaled(lambda m, n: run(m, n, samples, 0), model, n_rows)
        return error_of(first, run(model, len(first), samples, 1)), seconds / n_rows

    seconds = n_rows * time_to_error(attempt, max(1000, 10 * columns), target)
    for interface, (ours, share) in times.items():
        yield {
            "interface": interface,
            "seconds": ours,
            "in model": share,
            "peer": "lime",
            "its seconds": seconds,
        }


def long_strings(name, columns, n_rows):
    """Every cell is one of 40 strings of 500 characters, which the model looks up."""
    rng, numeric = np.random.default_rng(0), model_for(name, columns)
    levels = rng.normal(0.3, 1, 40)
    words = np.array([f"{i:02}" * 250 for i in range(40)], dtype=object)
    lookup = dict(zip(words, levels, strict=True))
    rows, background = (rng.integers(40, size=(n, columns)) for n in (n_rows, BACKGROUND_ROWS))
    truth = numeric.truth(levels[rows], levels[background])

    def model(batch):
        cells = np.asarray(batch)
        return numeric(np.fromiter(map(lookup.get, cells.ravel()), float).reshape(cells.shape))

    for interface, wrap in {"array": np.asarray, "pandas": pd.DataFrame, "polars": _polars_strings}.items():
        given = wrap(words[rows]), wrap(words[background])
        e, ours, share = clock(lambda m, given=given: sw.explain(m, *given), model)
        # shap cannot compare strings, so its users hand it level numbers and decode inside the model.
        peer = best_shapley_peer(
            lambda codes, wrap=wrap: model(wrap(words[codes.astype(int)])),
            1.0 * rows,
            1.0 * background,
            truth,
            error_of(e.values, truth),
        )
        yield {
            "interface": interface,
            "seconds": ours,
            "in model": share,
            "peer": peer[0],
            "its seconds": peer[1],
        }


def _polars_strings(cells):
    return pl.DataFrame({f"x{j}": column.tolist() for j, column in enumerate(cells.T)})


def without_peer(call, prepare=lambda model, rows, data: (rows, data)):
    """Times call(model, *prepare(model, rows, data))."""

    def cell(name, columns, n_rows):
        model, rows, data = model_for(name, columns), table(n_rows, columns, 1), table(1000, columns, 0)
        for interface, wrap in CONTAINERS.items():
            with warnings.catch_warnings(action="ignore"):
                given = prepare(as_passed(model), wrap(rows), wrap(data))
                _, ours, share = clock_ours(lambda m, given=given: call(m, *given), model)
            yield {"interface": interface, "seconds": ours, "in model": share}

    return cell


def as_passed(model):
    return model.trees.booster_ if isinstance(model, OpenModel) else model


def clock_ours(work, model):
    """A model that is to be read cannot be wrapped, so its own share of the time is not known."""
    if isinstance(model, OpenModel):
        return *clock(lambda _: work(as_passed(model)), model)[:2], np.nan
    return clock(work, model)


counterfactuals = without_peer(
    lambda model, rows, data: sw.counterfactuals(model, rows, data, target=(2, None))
)
bayeslime = without_peer(lambda model, rows, data: sw.explain(model, rows, data, method="bayeslime"))
bayesshap = without_peer(lambda model, rows, data: sw.explain(model, rows, data, method="bayesshap"))
