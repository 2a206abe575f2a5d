"""The report and the notebook views in headless Chromium."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

import surewhy as sw
from tests import showcase

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium on the PATH")

# Elements that reach past the window, or whose text reaches past their own box.
SPILLING = """() => [...document.querySelectorAll("main *")].filter(e => {
    const box = e.getBoundingClientRect();
    const holdsText = e.matches("th, td, p, li, pre, h1, h3");
    return box.right > innerWidth + 1 || box.left < -1 || (holdsText && e.scrollWidth > e.clientWidth + 1);
}).map(e => e.outerHTML.slice(0, 80))"""


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture(scope="module", params=[3, 300])
def report(request, tmp_path_factory):
    n = request.param
    results = [showcase.explanations(n), showcase.plans(n), *(showcase.audits().values() if n == 3 else [])]
    return sw.report(
        results,
        tmp_path_factory.mktemp("report") / "report.html",
        title=f"</title>{showcase.SCRIPT}",
        rows=3,
        row_labels=[showcase.IMAGE] * 12,
        direction="against",
        wording={showcase.MATHS: showcase.SCRIPT},
        details={showcase.IMAGE: showcase.SCRIPT},
    )


def visit(browser, path, **context):
    page = browser.new_page(**context)
    events = []
    page.on("request", lambda request: request.url.startswith("data:") or events.append(request.url))
    page.on("console", lambda message: events.append(message.text))
    page.on("pageerror", lambda error: events.append(error))
    page.goto(path.as_uri())
    return page, events


def test_no_request_no_error_and_hostile_text_stays_text(browser, report):
    # Without its content security policy, so that the escaping itself is tested.
    page, events = visit(browser, report, bypass_csp=True)
    assert page.locator("script, img:not([src^='data:']), [onerror]").count() == 0
    assert page.evaluate(
        "[...document.images].length > 3 && [...document.images].every(i => i.naturalWidth > 0)"
    )
    text = page.inner_text("main")
    assert (
        all(one in text for one in (showcase.SCRIPT, showcase.MATHS, showcase.IMAGE)) and "\x1b" not in text
    )
    assert page.title() == f"</title>{showcase.SCRIPT}"
    assert events == [report.as_uri()]


def test_it_is_complete_offline_with_scripts_blocked(browser, report):
    blocked, events = visit(browser, report, java_script_enabled=False, offline=True)
    usual, _ = visit(browser, report)
    assert blocked.inner_text("main") == usual.inner_text("main")
    assert blocked.locator("main").bounding_box() == usual.locator("main").bounding_box()
    assert blocked.locator(".applicant:visible").count() == 12 and events == [report.as_uri()]


def test_one_applicant_can_be_printed_alone(browser, report):
    page, _ = visit(browser, report, java_script_enabled=False)
    page.click(".index a:last-child")
    page.click("#row-11 .links a:first-child")
    page.emulate_media(media="print")
    assert page.locator("article:visible").count() == 1 and page.is_visible("#row-11")
    assert page.is_visible("h1") and not page.is_visible("#findings")
    assert page.pdf().count(b"/Type /Page\n") == 1


def test_nothing_spills_and_a_bar_is_as_long_as_its_value(browser, report):
    page, _ = visit(browser, report)
    for width, media in [(320, "screen"), (680, "print"), (1280, "screen")]:
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(media=media)
        assert page.evaluate(SPILLING) == [], (width, media)

    card = page.locator(".applicant").first
    lengths = [bar.bounding_box()["width"] for bar in card.locator(".sw-track b").all()]
    sizes = [abs(float(cell.split()[0])) for cell in card.locator(".sw-number").all_inner_texts()]
    assert lengths == pytest.approx([size * lengths[0] / sizes[0] for size in sizes], abs=1.5)

    page.evaluate("document.querySelector('main').style.overflowWrap = 'normal'")
    assert page.evaluate(SPILLING), "the check must notice long names that do not wrap"


def test_notebook_views_keep_hostile_text_as_text(browser, tmp_path):
    e, c = showcase.explanations(3), showcase.plans(3)
    results = [e, e[0], c, *c, *showcase.audits().values()]
    (path := tmp_path / "cells.html").write_text(
        '<meta charset="utf-8">' + "".join(one._repr_html_() for one in results), "utf-8"
    )
    page, events = visit(browser, path)
    assert page.locator("script, img").count() == 0 and events == [path.as_uri()]
    assert (
        page.locator(".surewhy").count() == len(results)
        and showcase.SCRIPT in page.locator(".surewhy").first.inner_text()
    )
