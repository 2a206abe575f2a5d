"""A whole number picks the same column in every call."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import surewhy as sw

VALUES = np.random.default_rng(0).integers(0, 4, (40, 3)) * 1.0
VALUES[0] = 0
DECISION = sw.Decision(at_least=2)


def model(rows):
    return np.asarray(rows, float) @ [1, 2, 3]


def explained(data):
    return sw.explain(model, data[:9], data)


def by_group(data, column):
    names = sw.explain(model, data[:1], sw.Table(data, {"group": column})).feature_names
    return explained(data).feature_names[names.index("group")]


def by_constraint(data, column):
    plans = sw.counterfactuals(
        model, data[:1], data, decision=DECISION, constraints=sw.Constraints(mutable=[column])
    )
    return plans[0].changes[0][0].feature


def by_protected(data, column):
    return sw.reasons(model, data[:1], data, decision=DECISION, protected=column)[0].protected[0]


def by_code(data, column):
    letter = sw.reasons(model, data[:1], data, decision=DECISION, codes={column: "Low"})[0]
    return letter.features[letter.texts.index("Low")]


def by_wording(data, column):
    reasons = explained(data)[0].reasons(direction="against", wording={"Low": [column]})
    return next(reason.feature for reason in reasons if reason.text == "Low")


def by_plot(data, column):
    return sw.plot.dependence(explained(data), column, ax=Figure().subplots()).get_xlabel()


LOOKUPS = [by_group, by_constraint, by_protected, by_code, by_wording, by_plot]


@pytest.mark.parametrize("lookup", LOOKUPS)
@pytest.mark.parametrize(
    ("columns", "name"), [([2, 0, 1], "0"), (["2", "0", "1"], "0"), (list("abc"), "a"), (None, "x0")], ids=str
)
def test_a_number_is_a_name_first(lookup, columns, name):
    data = VALUES if columns is None else pd.DataFrame(VALUES, columns=columns)
    assert lookup(data, np.int64(0)) == name


@pytest.mark.parametrize("lookup", [one for one in LOOKUPS if one is not by_code])
def test_a_number_is_no_position_among_numbered_columns(lookup):
    with pytest.raises(ValueError, match="is not one of '2019'"):
        lookup(pd.DataFrame(VALUES, columns=[2019, 2020, 2021]), 1)


def test_an_array_takes_the_numbers_of_its_background():
    background = pd.DataFrame(VALUES, columns=[2, 0, 1])
    letter = sw.reasons(model, VALUES[:1], background, decision=DECISION, protected=0, codes={0: "Low"})[0]
    assert letter.protected == ("0",) == (letter.features[letter.texts.index("Low")],)


def test_the_report_reads_numbers_in_the_same_way(tmp_path):
    job = sw.batch(model, VALUES[:2], VALUES, tmp_path / "job", direction="against", wording={1: "Too low"})
    pages = [sw.report(job, tmp_path / "r.html", protected=one).read_text("utf-8") for one in (1, "x1", "x2")]
    assert pages[0] == pages[1] != pages[2] and "Too low" in pages[0]
