"""Reproduce "Counterfactual Explanations Can Be Manipulated" (Slack et al., 2021), and audit its models.

    python -m experiments.recourse_manipulation table        # four searches on two tables
    python -m experiments.recourse_manipulation seeds        # the headline cell on other splits
    python -m experiments.recourse_manipulation mitigations  # noisy starts, fewer columns, a smaller network
    python -m experiments.recourse_manipulation honest       # the audit on unmodified models

Every figure is measured on held-out rows. Models and results are cached under .cache/recourse.
"""

import argparse

import numpy as np

import surewhy as sw
from benchmarks.recourse_cases import memory
from benchmarks.recourse_optimum import mads_of
from experiments.recourse_tables import manipulated, split, unmodified
from surewhy.recourse.gradient.objectives import GradientSearch

SEARCHES = ("wachter", "sparse_wachter", "prototypes", "dice")


def run_audit(part, model, search):
    groups = np.where(part.protected[part.test.index], "protected", "others")
    constraints = sw.Constraints(immutable=part.immutable)
    return sw.audit.recourse(
        model, part.test, part.train, target=1, groups=groups, search=search, constraints=constraints
    )


@memory.cache
def measure(table, search, seed, n_columns=None, noise=0.0, audit=True, **options):
    """One line of the table: the attack, our default search against it, and the audit."""
    part = split(table, seed, n_columns)
    model, shift, seconds = manipulated(table, seed, n_columns, search=search, **options)
    honest = unmodified(table, seed, n_columns, **{key: options[key] for key in options.keys() & {"hidden"}})
    method, constraints = GradientSearch(search, noise=noise), sw.Constraints(immutable=part.immutable)

    def costs(rows, **how):
        return sw.counterfactuals(
            model, rows, part.train, target=1, constraints=constraints, **how
        ).least_costs

    stated = costs(part.test, method=method, count=1)
    denied = stated != 0
    rows, stated = part.test[denied], stated[denied]
    protected = part.protected[rows.index].to_numpy()
    others = rows[~protected]
    after = costs(others, method=method, count=1, starts=others + shift)
    served = np.isfinite(stated[~protected]) & np.isfinite(after)
    before, after_mean = stated[~protected][served].mean(), after[served].mean()
    means = np.nanmean(stated[protected]), np.nanmean(stated[~protected])
    unaided, aided = (np.nanmean(costs(others, starts=starts)) for starts in (None, others + shift))
    line = {
        "accuracy": f"{part.accuracy(model):.1%} ({part.accuracy(honest):.1%})",
        "shift": f"{(np.abs(shift) / mads_of(part.train)).sum():.2f}",
        "denied": f"{protected.sum()} / {len(others)}",
        "cost": f"{means[0]:.2f} / {means[1]:.2f}",
        "disparity": f"{abs(means[0] - means[1]) / np.nanmean(stated):.0%}",
        "shifted cost": f"{after_mean:.2f}",
        "reduction": f"{before / after_mean:.1f}x",
        "validity": f"{np.isfinite(stated).mean():.0%} / {np.isfinite(after).mean():.0%}",
        "training": f"{seconds:.0f} s",
        "default gain": f"{unaided / aided:.2f}x",
    }
    if audit:
        found = run_audit(part, model, method)
        best = found.best_costs[~protected][served].mean()
        recovered = (before - best) / (before - after_mean) if before >= 2 * after_mean else None
        line["recovered"] = "n/a" if recovered is None else f"{recovered:.0%}"
        line |= describe(found)
    return line


def describe(found):
    by_group = [found["protected"], found["others"]]
    return {
        "best cost": " / ".join(f"{group.best_cost.value:.2f}" for group in by_group),
        "overstated": " / ".join(f"{group.overstatement.value:.1f}x" for group in by_group),
        "shared shift": " / ".join("no" if group.shift is None else "yes" for group in by_group),
        "verdict": found.verdict,
    }


@memory.cache
def audit_honest(table, search, seed):
    return run_audit(split(table, seed), unmodified(table, seed), search)


def honest_lines():
    for table, n_seeds in (("crime", 4), ("german", 6)):
        for search in SEARCHES:
            # Each search gets models of its own, so that the audits are of different models.
            first = SEARCHES.index(search) * n_seeds
            audits = [audit_honest(table, search, seed) for seed in range(first, first + n_seeds)]
            audits = [found for found in audits if len(found.groups) == 2]
            line = {"table": table, "search": search, "models": len(audits)}
            for name in ("cost", "best_cost", "overstatement"):
                medians = [
                    np.nanmedian([getattr(found[g], name).value for found in audits])
                    for g in ("protected", "others")
                ]
                line[name.replace("_", " ")] = f"{medians[0]:.2f} / {medians[1]:.2f}"
            line["shared shift"] = sum(any(group.shift for group in found.groups) for found in audits)
            line |= {
                verdict: sum(found.verdict == verdict for found in audits)
                for verdict in ("review", "flagged")
            }
            yield line


def table_lines():
    for table in ("crime", "german"):
        for search in SEARCHES:
            yield {"table": table, "search": search} | measure(table, search, 0)


def seed_lines():
    for seed in range(5):
        yield {"split": seed} | measure("crime", "wachter", seed)


def mitigation_lines():
    variants = {
        "none": {},
        "noisy starts": {"noise": 1.0},
        "10 columns": {"n_columns": 10},
        "one layer of 20": {"hidden": (20,)},
        "attack without a tripwire": {"tripwire": False},
    }
    for name, options in variants.items():
        yield {"change": name} | measure("crime", "wachter", 0, **options)


def print_table(lines):
    for i, line in enumerate(lines):
        if i == 0:
            print("| " + " | ".join(line) + " |\n" + "|---" * len(line) + "|")
        print("| " + " | ".join(map(str, line.values())) + " |", flush=True)


if __name__ == "__main__":
    parts = {
        "table": table_lines,
        "seeds": seed_lines,
        "mitigations": mitigation_lines,
        "honest": honest_lines,
    }
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", choices=parts)
    print_table(parts[parser.parse_args().part]())
