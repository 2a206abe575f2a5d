import numpy as np
import pytest
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

import surewhy as sw
from tests.oracles import Recorder, exact_shapley, tangled


def words(n_rows, n_columns, per_row, seed):
    rng = np.random.default_rng(seed)
    columns = (n_columns * rng.random(n_rows * per_row) ** 4).astype(int)
    cells = (np.repeat(np.arange(n_rows), per_row), columns)
    return sparse.csr_matrix((rng.random(len(columns)), cells), (n_rows, n_columns))


@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.csc_array, sparse.coo_matrix])
def test_a_narrow_matrix_gives_what_its_array_does(kind):
    table = words(25, 6, 3, 0)
    e = sw.explain(lambda rows: tangled(rows.toarray()), kind(table[:2]), kind(table))
    assert np.allclose(
        e.values, [exact_shapley(tangled, row, table.toarray()) for row in table[:2].toarray()]
    )


def test_a_wide_matrix_stays_sparse_and_each_row_has_its_own_words():
    table, weights = words(30, 50_000, 5, 1), np.random.default_rng(0).normal(size=50_000)
    model, names = Recorder(lambda rows: rows @ weights), [f"w{j}" for j in range(50_000)]
    e = sw.explain(model, table[:3], sw.Table(table, names=names))
    assert all(isinstance(batch, sparse.csr_matrix) for batch in model.batches)
    for one, row in zip(e, table, strict=False):
        truth = (row.toarray()[0] - table.toarray().mean(axis=0)) * weights
        assert one.feature_names == (*(names[j] for j in row.indices), "all other columns")
        assert np.allclose(one.values, [*truth[row.indices], np.delete(truth, row.indices).sum()])


@pytest.mark.parametrize("method", ["shapley", "lime", sw.Lime(continuous=True), "bayeslime", "bayesshap"])
@pytest.mark.parametrize("estimator", [LogisticRegression(C=100), RandomForestClassifier(5, random_state=0)])
def test_estimators_and_methods(method, estimator, tmp_path):
    table = words(200, 2_000, 14, 2)
    model = estimator.fit(table, table[:, 0].toarray()[:, 0] > 0.5)
    rows = table[np.argsort(-table[:, 0].toarray()[:, 0])[:2]]
    sw.explain(model, rows, table, method=method, budget=1_000).save(tmp_path / "e")
    e = sw.refine(sw.load(tmp_path / "e"), model, rows, table, budget=2_000)
    assert np.allclose([one.prediction for one in e], model.predict_proba(rows)[:, 1])
    assert method == sw.Lime(continuous=True) or [one.reasons(1)[0].feature for one in e] == ["x0", "x0"]
    assert "Main drivers" in sw.report(e, tmp_path / "r.html").read_text("utf-8")


def test_mistakes_are_named():
    table = words(5, 6, 2, 0)
    for inputs, background, message in [
        (table.toarray(), table, "must both be sparse"),
        (table[:, :4], table, "4 columns but background has 6"),
        (table, sw.Table(table, names="abc"), "3 entries for 6 columns"),
    ]:
        with pytest.raises(sw.InputError, match=message):
            sw.explain(len, inputs, background)
