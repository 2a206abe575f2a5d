import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from statsmodels.miscmodels.ordinal_model import OrderedModel

import surewhy as sw

RNG = np.random.default_rng(0)
NUMBERS = pd.DataFrame(RNG.normal(size=(150, 2)), columns=["a", "b"])
TABLE = NUMBERS.assign(g=RNG.choice(list("pqr"), 150))
SCORE = NUMBERS.a * 2 + RNG.normal(size=150)
DATA = TABLE.assign(
    score=SCORE,
    paid=(SCORE > 0) * 1,
    word=np.where(SCORE > 0, "yes", "no"),
    grade=np.array([3, 5, 7])[np.digitize(SCORE, [-1, 1])],
)


def predictions(model, table, **options):
    return [row.prediction for row in sw.explain(model, table[:6], table[:12], **options)]


@pytest.mark.parametrize(
    ("fit", "output"),
    [
        (lambda: smf.ols("score ~ a + I(b**2) + C(g)", DATA).fit(), "prediction"),
        (lambda: smf.poisson("grade ~ a + g", DATA).fit(disp=0), "prediction"),
        (lambda: smf.logit("paid ~ a * b + g", DATA).fit(disp=0), "probability of class 1"),
        (lambda: smf.glm("word ~ a", DATA, family=sm.families.Binomial()).fit(), "probability of class 'no'"),
    ],
)
def test_formulas(fit, output):
    results = fit()
    own = results.predict(TABLE[:6])
    for model, table in ((results, TABLE), (results.predict, pl.DataFrame(TABLE.to_dict("list")))):
        np.testing.assert_allclose(predictions(model, table), own)
    assert sw.explain(results, TABLE[:1], TABLE[:5])[0].output == output


def test_the_class_of_a_worded_response_is_the_likelier_one():
    results = smf.glm("word ~ a", DATA, family=sm.families.Binomial()).fit()
    result = sw.explain(results, NUMBERS[:2].assign(a=[-3.0, 3.0]), NUMBERS[:5])
    assert [row.outcome for row in result] == ["no", "yes"]


def test_columns_go_by_name_and_the_constant_is_added():
    design = sm.add_constant(NUMBERS, prepend=False)
    results = sm.Probit(DATA.paid, design).fit(disp=0)
    for table in (design, design[["const", "b", "a"]], TABLE[["g", "b", "a"]], NUMBERS.to_numpy()):
        np.testing.assert_allclose(predictions(results, table), results.predict(design[:6]))
    with pytest.raises(sw.InputError, match="column 'b'"):
        predictions(results, TABLE[["a", "g"]])


@pytest.mark.parametrize(
    "fit",
    [
        lambda: smf.mnlogit("grade ~ a + b", DATA).fit(disp=0),
        lambda: sm.MNLogit(DATA.grade.to_numpy(), NUMBERS.to_numpy()).fit(disp=0),
        lambda: OrderedModel(DATA.grade, NUMBERS).fit(method="bfgs", disp=0),
    ],
)
def test_several_classes_keep_their_labels(fit):
    results = fit()
    own, result = np.asarray(results.predict(NUMBERS[:6])), sw.explain(results, NUMBERS[:6], NUMBERS[:12])
    assert [row.target for row in result] == [[3, 5, 7][j] for j in own.argmax(axis=1)]
    np.testing.assert_allclose([row.prediction for row in result], own.max(axis=1))


def test_what_cannot_be_explained_says_why():
    with pytest.raises(TypeError, match=r"fit\(\)"):
        predictions(sm.OLS(SCORE, NUMBERS), NUMBERS)
    with pytest.raises(sw.InputError, match="one answer for each row"):
        predictions(sm.tsa.AutoReg(SCORE, 1).fit(), NUMBERS)
    with pytest.raises(sw.InputError, match="data frames"):
        predictions(smf.ols("score ~ a + b", DATA).fit(), NUMBERS.to_numpy())
