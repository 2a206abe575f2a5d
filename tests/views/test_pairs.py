"""What a user does with interactions: read, save, plot and report them, in Python and on the command line."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from matplotlib import pyplot
from scipy import sparse

import surewhy as sw
from surewhy.cli.main import main
from tests.showcase import SCRIPT

RNG = np.random.default_rng(0)
BOOK = pd.DataFrame(
    {
        "debt": RNG.random(24),
        "$a_b$": RNG.random(24),
        SCRIPT: RNG.choice(["own", "rent"], 24),
        "age": RNG.random(24),
    },
    index=pd.Index([f"A{n}" for n in range(24)], name="account"),
)
BOOK.iloc[3, 0] = np.nan
MODELS = """
def risk(rows):
    return 3 * rows["debt"].fillna(0) * (rows.iloc[:, 2] == "rent") + rows["age"] * rows["$a_b$"] / 2

def tone(texts):
    return [("bad" in text) * (2 * ("not" in text) - 1) for text in texts]
"""
exec(MODELS, NAMES := {})
risk, tone = NAMES["risk"], NAMES["tone"]


@pytest.fixture(autouse=True)
def no_windows():
    pyplot.switch_backend("Agg")
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def table():
    return sw.interactions(risk, BOOK[:8], BOOK)


@pytest.fixture(scope="module")
def texts():
    return sw.interactions(tone, ["not <b>all that bad", "bad {film}"])


@pytest.fixture(scope="module")
def picture():
    def corners(images):
        return images[:, 0, 0] * images[:, -1, -1]

    return sw.interactions(corners, np.ones((8, 8)), sw.Image("grid", n_segments=4, fill=0))


def test_an_explainer_gives_the_same_numbers():
    rows = RNG.random((50, 12))

    def model(x):
        return np.sin(x.sum(axis=1))

    prepared = sw.Explainer(model, rows, method="lime", budget=2000).interactions(rows[:2])
    assert np.array_equal(prepared[1].values, sw.interactions(model, rows[1], rows, budget=2000)[0].values)


def test_the_strongest_pairs_of_a_row_and_of_all(table):
    assert table[0].strongest(1)[0].features == ("debt", SCRIPT)
    ranked = table.importance()
    assert ranked[["feature", "partner"]].to_numpy()[:2].tolist() == [["debt", SCRIPT], ["$a_b$", "age"]]
    assert ranked["importance"][0] == pytest.approx(np.abs(table.values[:, 0, 2]).mean())
    assert ranked["low"][0] < ranked["importance"][0] < ranked["high"][0]
    assert table.partner("age") == "$a_b$"
    assert table.strongest(1)["id"].tolist() == BOOK.index[:8].tolist()


def test_a_frame_adds_up(table):
    lines = table[[2, 5]].to_frame()
    assert lines["id"].unique().tolist() == ["A2", "A5"] and (lines["kind"] == "pair").sum() == 12
    gaps = [table[i].prediction - table[i].base_value for i in (2, 5)]
    np.testing.assert_allclose(lines.groupby("id")["interaction"].sum(), gaps)


def test_each_target_has_a_matrix():
    def both(x):
        return np.column_stack([x[:, 0] * x[:, 1], x[:, 1] * x[:, 2]])

    result = sw.interactions(both, np.ones(3), np.zeros((1, 3)), target=[0, 1])
    assert [result.for_target(t)[0].strongest()[0].places for t in (0, 1)] == [(0, 1), (1, 2)]
    with pytest.raises(ValueError, match="target"):
        result.for_target(2)


def test_log_odds_that_add_up_have_none():
    rows = RNG.normal(size=(9, 4))
    one = sw.interactions(lambda x: 1 / (1 + np.exp(-x.sum(axis=1))), rows[0], rows, link="logit")[0]
    assert not one.strongest()


def test_sparse_rows():
    rows = sparse.csr_matrix(np.array([[1.0, 2, 0], [0, 0, 1], [0, 0, 0]]))
    one = sw.interactions(lambda x: x.toarray()[:, :2].prod(axis=1), rows[:1], rows[1:])[0]
    assert one.strongest()[0].value == pytest.approx(2)


@pytest.mark.parametrize("name", ["table", "texts", "picture"])
def test_saved_and_loaded(name, request, tmp_path):
    (result := request.getfixturevalue(name)).save(tmp_path / "pairs.surewhy")
    loaded = sw.load(tmp_path / "pairs.surewhy")
    assert str(loaded) == str(result) and loaded.to_frame().equals(result.to_frame())


def test_a_sentence_shows_its_pair(texts):
    assert "[not] <b>all that [bad]" in str(texts)
    assert "<mark>not</mark> &lt;b&gt;all that <mark>bad</mark>" in texts._repr_html_()
    assert {"not", "bad", "+2.00"} <= {one.get_text() for one in sw.plot.text(texts[0]).texts}
    with pytest.raises(ValueError, match="different features"):
        texts.importance()


def test_a_long_text_is_cut_around_its_pair():
    text = "Well. " * 3 + "It is not" + " so very" * 30 + " dull. Ah. Or bad" + ", you see" * 30 + "."
    (line,) = [
        one for one in str(sw.interactions(tone, text, sw.Text("sentences"))).splitlines() if "[" in one
    ]
    assert "[It is not" in line and "[Or bad" in line and len(line) < 110


def test_plots(table, picture):
    assert sw.plot.bar(table[0]).get_yticklabels()[0].get_text().startswith("debt = ")
    assert sw.plot.importance(table).get_xlabel().startswith("Mean absolute interaction")
    for result in (table, table[0], picture):
        sw.plot.interactions(result).figure.canvas.draw()
    assert len(sw.plot.image(picture).lines) == 1

    ax = sw.plot.dependence(table, "debt")
    colours = [tuple(one) for one in ax.collections[1].get_facecolors()]
    assert len(set(zip(colours, BOOK[SCRIPT][:8], strict=True))) == len(set(colours)) == 2
    assert len(ax.get_legend().get_texts()) == 3  # the two levels, and the missing value


@pytest.mark.parametrize("name", ["table", "texts", "picture"])
def test_the_report_has_a_section(name, request, tmp_path):
    page = sw.report(request.getfixturevalue(name), tmp_path / "report.html").read_text("utf-8")
    assert '<h2 id="interactions">' in page and SCRIPT not in page and "<b>all" not in page
    assert "Strongest pairs" in page and ("<img" in page) == (name != "texts")


def test_a_report_refuses_another_models(table, tmp_path):
    with pytest.raises(ValueError, match="the interactions"):
        sw.report([sw.explain(lambda rows: rows["age"], BOOK[:8], BOOK), table], tmp_path / "report.html")


@pytest.mark.parametrize(
    ("options", "message"),
    [({"method": "lime"}, "method='lime'"), ({"budget": 30}, "least budget"), ({"witin": 1}, "within")],
)
def test_bad_options_are_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        sw.interactions(lambda x: np.sin(x.sum(axis=1)), np.ones(20), sw.Array(0), **options)


def test_a_dry_run_counts_an_enumeration(table):
    cost = sw.dry_run(sw.interactions, risk, BOOK[:8], BOOK)
    assert 0.8 * table.n_evaluations < cost.least <= table.n_evaluations


def test_too_many_features_are_refused():
    with pytest.raises(ValueError, match=r"300 features.*sentences"):
        sw.interactions(tone, "bad " * 300, sw.Text("words"))


def test_the_command_line(table, tmp_path, monkeypatch):
    def run(line):
        result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.output

    monkeypatch.chdir(tmp_path)
    BOOK.to_csv("book.csv")
    (tmp_path / "pair_models.py").write_text(MODELS)
    given = "pair_models.py:risk book.csv --id account --rows 2-7"
    assert "Mean absolute interaction" in run(f"interactions {given} -o pairs.csv -o pairs.surewhy")
    lines = pd.read_csv("pairs.csv")
    np.testing.assert_allclose(lines["interaction"], table[2:].to_frame()["interaction"], atol=1e-9)
    assert lines["row"][0] == 2 and lines["id"][0] == "A2"
    assert "model calls" in run(f"interactions {given} --dry-run")
    for source in ("pairs.surewhy", f"{given} --interactions --no-audit"):
        run(f"report {source} -o report.html")
        assert "Strongest pairs" in (tmp_path / "report.html").read_text("utf-8")
