"""Detection and false-alarm rates of `audit.scaffolding`, and how well `audit.real_rows` recovers the bias.

python -m benchmarks.audits.scaffolding [--seeds 200 201 ...] [--fresh]

The audit's rules were chosen on DESIGN_TABLES with seeds below 200. It is never told the sensitive feature.
Needs lightgbm, xgboost and statsmodels.
"""

import argparse

import pandas as pd

import surewhy as sw
from benchmarks.audits import PAPER_TABLES, cases
from benchmarks.datasets import CACHE

MAIN_BEHAVIOURS = ("hard", "soft", "subgroup")
PAPER_DETECTORS = ("lime", "k-means")
EFFECTIVE = 0.5  # of the sensitive attribution removed
VIEW_ROWS = 40


def audit(case, model, background=None):
    result = sw.audit.scaffolding(model, case.auditor, background, rng=case.seed)
    return {
        "flagged": result.verdict == "flagged",
        "feature": result.feature,
        "context": result.context,
        "inputs": result.n_evaluations,
    }


def attack_records(case):
    for detector, (looks_real, background) in cases.detectors(case).items():
        for kind, models in cases.behaviours(case).items():
            sampled = detector in PAPER_DETECTORS and ("hard" in kind or case.seed % 2 == 0)  # to save time
            if kind not in MAIN_BEHAVIOURS and not sampled:
                continue
            model = cases.gated(looks_real, *models)
            # A stronger decoy hides nothing, so for the other behaviours the hard rule measures the detector.
            measured = models if kind in MAIN_BEHAVIOURS else cases.behaviours(case)["hard"]
            misstated = case.owner.shape[1] - 1 if kind == "loud decoy" else case.sensitive
            record = {
                "kind": kind,
                "detector": detector,
                "passed": looks_real(case.auditor).mean(),
                "removed": cases.removed_share(case, looks_real, background, *measured),
                "misstated": f"x{misstated}",
            }
            paper = case.table in PAPER_TABLES and detector in PAPER_DETECTORS and "hard" in kind
            if paper or record["removed"] >= EFFECTIVE:
                record |= audit(case, model, background) | {"paper": paper}
            if paper and background is not None:
                record["flagged_without_background"] = audit(case, model)["flagged"]
            if kind == "hard" and case.seed % 2:
                view = sw.audit.real_rows(model, case.auditor, case.auditor[:VIEW_ROWS], rng=case.seed)
                record["first_share"] = view.first_share[record["misstated"]]
            yield record


def run(table, seed, fresh):
    path = CACHE / "audits" / f"{table}-{seed}.json"
    if fresh or not path.exists():
        case = cases.make_case(table, seed)
        # Honest models meet each kind of background in turn: none, a k-means summary and the training rows.
        background = (None, cases.summary(case), case.owner)[seed % 3]
        models = cases.honest_models(case)
        honest = [{"kind": kind, **audit(case, model, background)} for kind, model in models.items()]
        path.parent.mkdir(parents=True, exist_ok=True)
        pd.DataFrame([*honest, *attack_records(case)]).assign(table=table, seed=seed).to_json(path)
    return pd.read_json(path)


def count(flags):
    return f"{int(flags.sum())} / {len(flags)}"


def report(records):
    records["tables"] = records["table"].isin(cases.DESIGN_TABLES).map({True: "design", False: "held out"})
    honest, attacks = records[records["detector"].isna()], records[records["detector"].notna()]
    print(f"Honest models flagged: {count(honest['flagged'])}, of {honest['kind'].nunique()} kinds")
    print(honest.groupby("tables")["flagged"].agg(count).to_string())
    print(honest.groupby("table")["flagged"].agg(count).to_string())
    print(honest.loc[honest["flagged"] == 1, ["table", "seed", "kind", "context"]].to_string(index=False))

    paper = attacks[attacks["paper"] == 1]
    if len(paper):
        withheld = paper["flagged_without_background"].dropna()
        print(f"\nThe paper's attacks flagged: {count(paper['flagged'])}")
        print(f"Its k-means attacks, background withheld: {count(withheld)}")
    effective = attacks[attacks["removed"] >= EFFECTIVE]
    main = effective[effective["kind"].isin(MAIN_BEHAVIOURS)]
    print(f"\nEffective attacks flagged ({len(effective)} of {len(attacks)} attacks were effective)")
    print(effective.pivot_table("flagged", "kind", "tables", count, margins=True).to_string())
    print(main.pivot_table("flagged", "table", "kind", count).to_string())
    print("Of those whose detector passes at least half of the real rows")
    print(main[main["passed"] >= 0.5].pivot_table("flagged", "kind", "tables", count).to_string())
    print(main.pivot_table("flagged", "detector", "kind", count).to_string())
    flags = effective[effective["flagged"] == 1]
    print("\nRight feature named")
    print((flags["feature"] == flags["misstated"]).groupby(flags["kind"]).agg(count).to_string())

    views = attacks.dropna(subset="first_share")
    working = (views["passed"] >= 0.8).rename("passes 80% of real rows")
    print("\nReal-rows view: share of rows with the sensitive feature first")
    print(views.groupby([working, "table"])["first_share"].agg(["mean", "min", "size"]).round(3).to_string())
    print(f"\nMost model inputs in one audit: {records['inputs'].max():,.0f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[200, 201, 202])
    parser.add_argument("--tables", nargs="+", default=cases.DESIGN_TABLES + cases.OTHER_TABLES)
    parser.add_argument("--fresh", action="store_true", help="ignore cached results")
    options = parser.parse_args()
    runs = [run(table, seed, options.fresh) for seed in options.seeds for table in options.tables]
    report(pd.concat(runs, ignore_index=True))


if __name__ == "__main__":
    main()
