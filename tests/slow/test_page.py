"""The HTML report in a real browser. Chromium must be on PATH."""

import shutil

from playwright.sync_api import expect, sync_playwright

from hilaws.upgrade import rendering

from ..comparisons import HOSTILE, hostile


def test_a_cell_opens_its_failure_as_text(tmp_path):
    path = tmp_path / "report.html"
    path.write_text(rendering.html(hostile(tmp_path)))
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, requests = browser.new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        detail, steady = page.locator(".detail"), page.get_by_text("mine/vmap.steady/op")
        expect(detail).to_be_hidden()
        page.get_by_role("link", name="regression").click()
        expect(detail).to_be_visible()
        expect(detail).to_contain_text(HOSTILE)
        page.get_by_role("link", name="Close").click()
        expect(detail).to_be_hidden()
        expect(steady).to_be_hidden()
        page.get_by_role("checkbox").check()
        expect(steady).to_be_visible()
        assert page.title().startswith("hilaws: JAX 1 to 2: NOT SAFE")
        assert requests == [path.as_uri()]
