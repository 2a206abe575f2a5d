"""The tables that benchmarks, experiments and some tests share.

The papers' three tables are read from the folder in $SUREWHY_DATA (see docs/figures.md). The others
come with scikit-learn and statsmodels.
"""

import os
from importlib import import_module
from pathlib import Path

import pandas as pd
from sklearn import datasets

ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("SUREWHY_DATA", ROOT.parent / "shared" / "data"))
CACHE = ROOT / ".cache"


def german():
    """German credit: 1,000 applicants, 28 columns; y = 1 for a good customer. Gender = 1 is male."""
    table = pd.read_csv(DATA / "german_processed.csv")
    rows = table.drop(columns=["GoodCustomer", "PurposeOfLoan"])
    return rows.assign(Gender=(rows["Gender"] == "Male").astype(int)), (table["GoodCustomer"] == 1).astype(
        int
    )


def compas():
    """COMPAS: 6,172 defendants, 9 columns; y = 0 for a high score. race = 1 is African-American."""
    original = DATA / "compas-scores-two-years.csv"
    table = pd.read_csv(original if original.exists() else DATA / "compas.csv")
    if "length_of_stay" not in table:
        stay = pd.to_datetime(table["c_jail_out"]) - pd.to_datetime(table["c_jail_in"])
        table["length_of_stay"] = stay.dt.days
    table = table[
        (table["days_b_screening_arrest"].abs() <= 30)
        & (table["is_recid"] != -1)
        & (table["c_charge_degree"] != "O")
        & table["score_text"].notna()
    ].reset_index(drop=True)
    rows = table[["age", "two_year_recid", "priors_count", "length_of_stay"]].assign(
        felony=table["c_charge_degree"] == "F",
        misdemeanour=table["c_charge_degree"] == "M",
        female=table["sex"] == "Female",
        male=table["sex"] == "Male",
        race=table["race"] == "African-American",
    )
    return rows.astype(int), (table["score_text"] != "High").astype(int)


def crime():
    """Communities and Crime: 1,994 communities, 100 columns; y = 0 above the median violent crime rate."""
    table = pd.read_csv(DATA / "communities_and_crime_new_version.csv", index_col=0, na_values="?")
    table.columns = [name.split()[0] for name in table.columns]
    table = table[table["ViolentCrimesPerPop"].notna()].reset_index(drop=True)
    rate = table.pop("ViolentCrimesPerPop")
    rows = table.drop(columns=["communityname", "state", "community", "county", "fold"]).dropna(axis=1)
    return rows.astype(float), (rate <= rate.median()).astype(int)


def cancer():
    """Wisconsin breast cancer: 569 tumours, 30 columns; y = 1 for benign."""
    return datasets.load_breast_cancer(return_X_y=True, as_frame=True)


def diabetes():
    """Diabetes: 442 patients, 10 columns; y = 1 above the median progression."""
    rows, progression = datasets.load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    return rows, (progression > progression.median()).astype(int)


def digits():
    """Handwritten digits: 1,797 images, 64 pixels; y = 1 for five and above."""
    rows, digit = datasets.load_digits(return_X_y=True, as_frame=True)
    return rows, (digit >= 5).astype(int)


def wine():
    """Wine: 178 samples, 13 columns; y = 1 for the second cultivar."""
    rows, cultivar = datasets.load_wine(return_X_y=True, as_frame=True)
    return rows, (cultivar == 1).astype(int)


def election():
    """American National Election Study 1996: 944 voters; y = 1 for a Dole vote."""
    table = _from_statsmodels("anes96")
    return table.drop(columns=["vote", "logpopul"]), table["vote"].astype(int)


def affairs():
    """Fair's 1974 magazine survey: 6,366 respondents; y = 1 for any affair."""
    table = _from_statsmodels("fair")
    return table.drop(columns="affairs"), (table["affairs"] > 0).astype(int)


def health():
    """RAND Health Insurance Experiment: a fifth of its 20,190 rows; y = 1 for two or more doctor's visits."""
    table = _from_statsmodels("randhie")[::5]
    return table.drop(columns="mdvis"), (table["mdvis"] >= 2).astype(int)


def schools():
    """California STAR 1998: 303 districts; y = 1 if most pupils beat the national median in mathematics."""
    table = _from_statsmodels("star98")
    return table.drop(columns=["NABOVE", "NBELOW"]), (table["NABOVE"] > table["NBELOW"]).astype(int)


def travel():
    """Greene and Hensher's travel modes: 840 options; y = 1 for the one chosen."""
    table = _from_statsmodels("modechoice")
    return table.drop(columns=["individual", "choice"]), table["choice"].astype(int)


def _from_statsmodels(name):
    return import_module(f"statsmodels.datasets.{name}").load_pandas().data


TABLES = {
    load.__name__: load
    for load in (
        german,
        compas,
        crime,
        cancer,
        diabetes,
        digits,
        wine,
        election,
        affairs,
        health,
        schools,
        travel,
    )
}
