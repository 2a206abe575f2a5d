"""The report as a lender's reviewer reads it."""

import datetime as dt
import html
import re

import numpy as np
import pytest

import surewhy as sw
from tests.lending import DEFAULTED, NEW, TRAIN, fitted, lenders, true_drivers

LENDER = lenders()["denied"]
MODEL, DECISION = LENDER.model, LENDER.decision
ADVERSE = ~LENDER.approves(NEW)


@pytest.fixture
def page(tmp_path):
    return lambda results, **options: sw.report(results, tmp_path / "r.html", **options).read_text("utf-8")


def words(markup):
    return " ".join(html.unescape(re.sub("<.*?>", "", markup)).split())


def cards(markup):
    """Each row's part of the page, by its number."""
    return {int(n): card for n, card in re.findall(r'<article id="row-(\d+)"(.*?)</article>', markup, re.S)}


def reasons_in(card):
    listed = re.search('<ol class="reasons">(.*?)</ol>', card, re.S)
    return tuple(re.findall(r"<li>(\w+)", listed[1])) if listed else ()


def opening(markup):
    return words(markup[markup.index('<h2 id="attention"') : markup.index('<h2 id="findings"')])


def test_each_row_states_its_outcome_and_only_the_denied_get_reasons_and_plans(page):
    results = [call(MODEL, NEW, TRAIN, decision=DECISION) for call in (sw.reasons, sw.counterfactuals)]
    shown = cards(page(results, rows=2))
    assert list(shown) == [*np.flatnonzero(ADVERSE), *np.flatnonzero(~ADVERSE)]
    for n, card in shown.items():
        assert ("Adverse" if ADVERSE[n] else "Favourable") in words(card) and "cut-off" in card
        assert reasons_in(card) == (true_drivers(NEW.iloc[n]) if ADVERSE[n] else ())
        assert bool(re.search("at (least|most)", words(card))) == ADVERSE[n]


def test_without_a_decision_reasons_are_for_the_class_that_the_row_got(page):
    text = page(sw.explain(MODEL, NEW, TRAIN, link="logit"))
    assert "No decision was given" in opening(text)
    for n, card in cards(text).items():
        assert f"Reasons for class {'denied' if ADVERSE[n] else 'approved'!r}" in words(card)
        assert not ADVERSE[n] or reasons_in(card)[:1] == true_drivers(NEW.iloc[n])[:1]


def test_a_negative_text_gets_the_words_that_make_it_so(page):
    def sentiment(texts):
        good = np.array([0.6 - 0.59 * ("dull" in text) + 0.005 * ("fine" in text) for text in texts])
        return np.column_stack([1 - good, good])

    (card,) = cards(page(sw.explain(sentiment, "fine but dull"))).values()
    assert "Reasons for class 0" in words(card) and reasons_in(card) == ("dull",)


def test_a_batch_folder_keeps_its_direction_count_and_wording(page, tmp_path):
    options = {"direction": "for", "reasons": 1, "wording": {"late": "Arrears"}, "link": "logit"}
    text = page(sw.batch(MODEL, NEW, TRAIN, tmp_path / "job", **options))
    for n, card in cards(text).items():
        expected = ["Arrears" if name == "late" else name for name in true_drivers(NEW.iloc[n])[:1]]
        assert not ADVERSE[n] or list(reasons_in(card)) == expected
    assert "data SHA-256" in text and dt.date.today().isoformat() in text


def test_two_models_or_two_decisions_are_never_merged(page):
    other = fitted(np.where(DEFAULTED, "denied", "approved"))
    other.coef_ = other.coef_ * [1, 1.1, 1, 1]
    ours = sw.explain(MODEL, NEW, TRAIN, decision=DECISION)
    for theirs in (sw.explain(other, NEW[:5], TRAIN), sw.audit.scaffolding(other, TRAIN[:100])):
        with pytest.raises(sw.InputError, match="different models"):
            page([ours, theirs])
    with pytest.raises(sw.InputError, match="two decisions"):
        page([ours, sw.counterfactuals(MODEL, NEW, TRAIN, decision=sw.Decision(favourable="denied"))])
    page([ours, sw.counterfactuals(MODEL, NEW, TRAIN, decision=sw.Decision(favourable="approved"))])


def test_a_slope_is_drawn_as_the_push_that_it_gives_this_row(page):
    e = sw.explain(
        MODEL, NEW[ADVERSE], TRAIN, decision=DECISION, method=sw.Lime(continuous=True), link="logit"
    )
    for card in cards(page(e)).values():
        bars = dict(re.findall(r'<th[^>]*>(\w+) =.*?class="sw-number">([-+])', card, re.S))
        assert reasons_in(card) and {bars[name] for name in reasons_in(card)} == {"+"}


def test_a_protected_driver_comes_first_and_is_marked_in_each_list(page):
    text = page(sw.reasons(MODEL, NEW, TRAIN, decision=DECISION, protected="late"))
    assert opening(text).startswith("What to act on The protected feature 'late' affects outcomes.")
    for card in cards(text).values():
        assert ("protected: late" in words(card)) == ("late" in reasons_in(card))


def test_findings_say_which_way_a_feature_acts_and_define_their_terms(page):
    text = words(page(sw.explain(MODEL, NEW, TRAIN, decision=DECISION)))
    assert re.search(r"late \(.*?\)\. Higher values raise it", text)
    assert re.search(r"score \(.*?\)\. Higher values lower it", text)
    assert all(term in text.partition("Class")[2] for term in ("Attribution", "Base value", "'denied'"))
    assert "sklearn" in text and "torch" not in text


def test_plans_are_said_to_touch_anything_until_what_may_change_is_listed(page):
    for limits, said in ((sw.Constraints(immutable="late"), True), (sw.Constraints(mutable="dti"), False)):
        plans = sw.counterfactuals(MODEL, NEW, TRAIN, decision=DECISION, constraints=limits)
        assert ("may change what a person cannot" in opening(page(plans))) == said
