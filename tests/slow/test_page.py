"""The HTML report in a real browser. Chromium must be on PATH."""

import shutil
from dataclasses import replace

import pytest
from playwright.sync_api import expect, sync_playwright

from hilaws.upgrade import rendering

from ..comparisons import CHECK, HOSTILE, compared, hostile, result, run


@pytest.fixture
def opened(tmp_path):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        requests, path = [], tmp_path / "report.html"

        def open_page(comparison, **options):
            path.write_text(rendering.html(comparison))
            page = browser.new_page(**options)
            page.on("request", lambda request: requests.append(request.url))
            page.goto(path.as_uri())
            return page

        yield open_page
        assert set(requests) == {path.as_uri()}


def test_a_cell_opens_its_failure_as_text_and_gets_the_focus_back(opened, tmp_path):
    page = opened(hostile(tmp_path))
    cell, panel = page.get_by_role("button", name="regression"), page.locator("[popover]")
    for close in lambda: page.keyboard.press("Escape"), page.get_by_text("Close").click:
        cell.click()
        expect(panel).to_be_visible()
        expect(panel).to_contain_text(HOSTILE)
        expect(panel.get_by_role("heading")).to_have_text(f"{CHECK} on 2: failed")
        close()
        expect(panel).to_be_hidden()
        expect(cell).to_be_focused()
    steady = page.get_by_text("mine/vmap.steady/op")
    expect(steady).to_be_hidden()
    page.get_by_role("checkbox").check()
    expect(steady).to_be_visible()
    assert page.title().startswith("hilaws: JAX 1 to 2: NOT SAFE")


def test_a_cell_leads_to_its_cause_and_script(opened, tmp_path):
    comparison, script = hostile(tmp_path), f"print({HOSTILE!r})  # ü\n"
    changes = [replace(change, script=script) for change in comparison.changes]
    page = opened(replace(comparison, changes=changes))
    page.get_by_role("button", name="regression").click()
    page.get_by_role("link", name="Cause:").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the script").click()
    assert download.value.path().read_text(encoding="utf-8") == script


@pytest.mark.parametrize("verdict", ["safe", "UNKNOWN", "api", "regression"])
def test_a_narrow_dark_page_fits(opened, tmp_path, verdict):
    old = run(tmp_path, "old", result({"a": True}), api={"Prim": " (class)"})
    new = {
        "safe": {},
        "UNKNOWN": {"state": "unknown", "problem": "x" * 200},
        "api": {"state": "unimportable", "problem": "no 'Prim'", "api": {"HiPrim": " (class)"}},
    }
    if verdict in new:
        comparison = compared(old, run(tmp_path, "new", result({"a": True}), **new[verdict]))
    else:
        comparison = hostile(tmp_path)
    page = opened(comparison, viewport={"width": 320, "height": 600}, color_scheme="dark")
    for summary in page.locator("body > details > summary").all():
        summary.click()
    expect(page.get_by_role("heading", level=1)).to_contain_text(verdict)
    assert page.evaluate("document.documentElement.scrollWidth") <= 320
    expect(page.locator("body")).to_have_css("background-color", "rgb(21, 24, 29)")
