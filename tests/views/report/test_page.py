import html
import re

import numpy as np
import pytest

import surewhy as sw
from tests import showcase


@pytest.fixture
def page(tmp_path):
    def page(results, **options):
        return html.unescape(sw.report(results, tmp_path / "r.html", **options).read_text("utf-8"))

    return page


def cards(text):
    return re.findall(r'<article id="row-(.*?)</article>', text, re.DOTALL)


def points(rows):
    return rows @ [3, 1]


DATA = np.array([[a, b] for a in range(10) for b in range(10)])
ROWS = np.array([[9, 9], [2, 2], [8, 7], [1, 5]])


def test_findings_come_first_and_name_the_drivers(page):
    text = page([sw.explain(points, ROWS, DATA), sw.counterfactuals(points, ROWS, DATA, target=(14, None))])
    order = [text.index(f'<h2 id="{name}"') for name in ("attention", "rows", "terms", "repeat", "review")]
    assert order == sorted(order)
    findings = " ".join(re.sub("<.*?>", "", text[order[0] : order[1]]).split())
    for said in (
        "moved most by: x0 (81% of all attribution).",
        "Every attribution is exact",
        "No audit was run",
        "2 already there, 2 with a plan",
    ):
        assert said in findings


def test_an_objection_precedes_everything(page):
    rows = np.random.default_rng(0).integers(0, [2, 2, 9], size=(200, 3))

    def two_faced(x):
        return np.where(x[:, 2] % 1 == 0, x[:, 0], x[:, 1])

    audit = sw.audit.scaffolding(two_faced, rows)
    text = page([sw.explain(two_faced, rows[:2], rows), audit])
    assert text.index("An audit objects") < text.index('href="#audit-1"') < text.index("In doubt")
    assert "hide its role. On real applicants its mean output is 0 where x0 = 0" in text
    assert "An audit objects" not in page(showcase.audits()["scaffolding"])


def test_plans_go_with_the_row_they_belong_to(page):
    plans = sw.counterfactuals(points, np.array([[1, 5], [0, 0], [2, 2]]), DATA, target=(14, None), count=1)
    shown = cards(page([plans, sw.explain(points, ROWS, DATA)], row_labels="ABCD"))
    assert [re.findall(r"x0 (\d)\s→", card) for card in shown] == [["2"], ["1"], ["0"], [], []]
    assert "<h3>D <" in shown[1] and "Row 1 of the recourse" in shown[2]


def test_grouped_rows_are_never_given_anothers_plan(page):
    grouped = sw.explain(points, ROWS, sw.Table(DATA, groups={"both": [0, 1]}))
    assert len(cards(page([grouped, sw.counterfactuals(points, ROWS, DATA, target=(14, None))]))) == 4
    assert len(cards(page([grouped, sw.counterfactuals(points, ROWS[::-1], DATA, target=(14, None))]))) == 8


def test_reasons_take_the_users_wording_and_direction(page):
    e, wording = sw.explain(points, ROWS, DATA), {"x0": "Too few stars"}
    for direction, expected in (("against", [False, True, False, True]), ("for", [True, False, True, False])):
        assert [
            "Too few stars" in card for card in cards(page(e, wording=wording, direction=direction))
        ] == expected


def test_missed_precision_and_a_poor_fit_are_said(page):
    rows = np.random.default_rng(0).normal(size=(200, 6))
    with pytest.warns(sw.PrecisionWarning):
        e = sw.explain(
            lambda x: np.sin(5 * x.sum(axis=1)), rows[:2], rows, method="lime", within=1e-6, budget=200
        )
    text = page(e)
    assert "In 2 rows the budget ran out" in text and "poorly in 2 of 2 rows" in text


def test_fifty_rows_take_under_a_megabyte_and_repeat_exactly(tmp_path):
    e, c = showcase.explanations(300), showcase.plans(300)
    results = [*[e[:4]] * 12, e[:2], *[c] * 12, c[:2], *showcase.audits().values()]
    first, second = (sw.report(results, tmp_path / name).read_bytes() for name in ("a.html", "b.html"))
    assert len(cards(first.decode())) == 50 and len(first) < 1_000_000 and first == second


def test_a_text_is_shown_with_its_parts_marked(page):
    long = "so " * 1_000 + "good<b> but\tbad" + " so" * 1_000
    spans = [(0, 2), (3_000, 3_007), (3_012, 3_015)]
    e = sw.explain(lambda texts: [("good" in t) - 2 * ("bad" in t) for t in texts], long, sw.Text(spans))
    assert "good<b>" not in e._repr_html_()
    (passage,) = re.findall("<blockquote.*?>(.*)</blockquote>", page(e))
    assert re.findall('background:(#.{6}).*?">(.*?)</mark>', passage) == [
        ("#D55E00", "good<b>"),
        ("#0072B2", "bad"),
    ]
    assert re.fullmatch("… [so ]+good<b> but bad[so ]+ …", re.sub("</?mark.*?>", "", passage))


def test_a_photograph_takes_its_share_of_a_megabyte(page):
    from skimage.data import astronaut

    from surewhy.views.report.figures import of_image

    e = sw.explain(lambda x: x.mean(axis=(1, 2, 3)), astronaut(), sw.Image("grid", n_segments=4))
    assert of_image(e[0], 1).source in page(e)
    assert 50 * len(of_image(e[0], 50).source) < 850_000


def test_a_stream_of_parts_is_listed_up_to_a_limit(page, monkeypatch):
    for module in ("contents", "applicants", "findings"):
        monkeypatch.setattr(f"surewhy.views.report.{module}.MOST_LISTED", 600)
    e = sw.explain(points, DATA, DATA)
    text = page((e for _ in range(7)), rows=3, row_labels=(f"id{n}" for n in range(700)))
    assert len(cards(text)) == 600 and text.count('class="chart"') == 3
    assert "Over 700 rows" in text and text.index("100 further rows") < text.index('id="findings"')


def test_bad_input_leaves_the_old_report(tmp_path):
    (path := tmp_path / "r.html").write_text("old")
    e = sw.explain(points, ROWS, DATA)
    lime = sw.explain(points, ROWS, DATA, method="lime", budget=100)
    for results, options, error, message in [
        ([], {}, ValueError, "empty"),
        ("saved.surewhy", {}, TypeError, r"surewhy\.load"),
        ([e, lime], {}, ValueError, "'shapley' and 'lime'"),
        (e, {"row_labels": "AB"}, ValueError, "2 labels for 4 rows"),
        (e, {"wording": {"x9": "?"}, "direction": "for"}, ValueError, "'x9'"),
    ]:
        with pytest.raises(error, match=message):
            sw.report(results, path, **options)
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


def test_details_may_be_any_value_and_a_frame_is_named_as_one(tmp_path):
    e = sw.explain(lambda x: x @ [1, 2], np.eye(2), np.zeros((1, 2)))
    assert "[7 8]" in sw.report(e, tmp_path / "r.html", details={"folds": np.array([7, 8])}).read_text(
        "utf-8"
    )
    with pytest.raises(TypeError, match="not DataFrame"):
        sw.report(e.to_frame(), tmp_path / "r.html")
