"""The dashboard in Chromium."""

from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from support.tools import require
from support.web import HOSTILE_LABELS, TOKEN, lab_plan, serve, small_plan, store_of
from tinyldp_collector.simulation import Fleet

pytestmark = pytest.mark.slow

PATIENCE_MS = 120_000
REFRESH_MS = 5000
# The lowest contrast between any text and the background behind it, as WCAG defines it.
LOWEST_CONTRAST = """() => {
  const luminance = (colour) => {
    const [r, g, b] = colour.match(/[0-9.]+/g).map((v) => v / 255)
      .map((v) => (v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = (element) => {
    const colour = getComputedStyle(element).backgroundColor;
    return colour === "rgba(0, 0, 0, 0)" ? behind(element.parentElement) : colour;
  };
  const ratios = [...document.querySelectorAll("body *:not(option)")].map((each) =>
    luminance(getComputedStyle(each).color) / luminance(behind(each)));
  return Math.min(...ratios.map((ratio) => Math.max(ratio, 1 / ratio)));
}"""


@pytest.fixture(scope="module")
def browser():
    chromium = require("chromium", "chromium")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@contextmanager
def tab(browser, width=1280, **options):
    """A page that is tall enough to show every panel."""
    with browser.new_context(viewport={"width": width, "height": 4000}, **options) as context:
        context.set_default_timeout(PATIENCE_MS)
        yield context.new_page()


def visit(page, url):
    page.goto(url)
    expect(page.locator(".waiting")).to_have_count(0)


@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (360, "dark")])
def test_every_page_fits_is_legible_and_needs_nothing_else(browser, lab, width, scheme):
    with tab(browser, width, color_scheme=scheme) as page:
        complaints, requests = [], []
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", complaints.append)
        page.on("request", lambda request: requests.append(request.url))
        for query in ["", *(f"?metric={name}" for name in lab_plan().metrics)]:
            visit(page, lab.url + query)
            assert page.locator(".failure").count() == 0, query
            assert page.evaluate("document.documentElement.scrollWidth") <= width, query
            assert page.evaluate(LOWEST_CONTRAST) >= 4.5, query
        background = page.evaluate("getComputedStyle(document.body).backgroundColor")
    assert (int(background[4:].split(",")[0]) < 128) == (scheme == "dark")
    assert complaints == []
    assert all(url.startswith(lab.url) for url in requests)


def test_hostile_labels_stay_text_even_without_the_security_policy(browser, lab):
    with tab(browser, bypass_csp=True) as page:
        for query, shown in [
            ("", HOSTILE_LABELS),
            ("?metric=word", ['<b>"\\n\\u202e']),
            ("?metric=wake", ["<i>x"]),
            ("?metric=hostile", HOSTILE_LABELS),
        ]:
            visit(page, lab.url + query)
            assert set(shown) <= set(page.locator("bdi").all_text_contents())
            assert page.locator("main :is(script, img, b)").count() == 0
        for parameter in ("metric", "metric=hostile&search", "metric=wake&group", "since"):
            visit(page, f"{lab.url}?{parameter}={HOSTILE_LABELS[1]}")
            assert page.locator("main img").count() == 0
            assert page.evaluate("window.owned") is None


def test_a_visitor_searches_narrows_compares_and_downloads(browser, lab):
    with tab(browser) as page:
        visit(page, lab.url)
        page.get_by_label("Find a metric").fill("FRU")
        expect(page.locator(".card:visible")).to_have_count(1)
        page.locator(".card:visible h2 a").click()

        page.get_by_label("Search labels").fill("PE")
        expect(page.locator("#answer bdi")).to_have_text(["pear"])
        expect(page.locator("#trend .legend li")).to_have_text(["pear"])
        page.get_by_role("link", name="30d").click()
        expect(page.locator("#change")).to_contain_text("nothing to compare")
        expect(page.locator("#answer bdi")).to_have_text(["pear"])
        with page.expect_download() as started:
            page.get_by_role("link", name="Download every row as CSV").click()
        assert "\nquince," in Path(started.value.path()).read_text("utf-8-sig")

        page.get_by_label("From", exact=True).fill("2020-01-01")
        page.get_by_label("until").fill("2020-02-01")
        page.get_by_role("button", name="Apply").click()
        expect(page.locator("#answer")).to_contain_text("No data")

        visit(page, f"{lab.url}?metric=wake")
        expect(page.locator("#difference")).not_to_contain_text("no clear difference")
        page.get_by_label("new minus").select_option("<i>x")
        expect(page.locator("#difference")).to_contain_text("no clear difference")


def test_a_page_refreshes_itself_until_paused_and_says_when_it_cannot(browser, tmp_path):
    store, fleet = store_of(tmp_path / "counts.db", small_plan()), Fleet(small_plan())
    with tab(browser) as page:
        with serve(store, token=TOKEN) as server:
            visit(page, server.url.replace("//", f"//me:{TOKEN}@"))
            expect(page.locator(".card")).to_contain_text("No data")
            fleet.report("m", [True] * 700).count_into(store)
            expect(page.locator(".card")).to_contain_text("700 reports")
            expect(page.locator(".tiles")).to_contain_text("700")
            page.get_by_role("button", name="Live").click()
        page.wait_for_timeout(REFRESH_MS + 1000)
        assert page.locator(".failure").count() == 0
        page.get_by_role("button", name="Paused").click()
        expect(page.locator("#live")).to_have_text("Offline")
        expect(page.locator(".card")).to_contain_text("cannot be reached")
        expect(page.locator(".card")).to_contain_text("700 reports")
