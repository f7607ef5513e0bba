import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.helpers import ROOT

pytestmark = pytest.mark.browser


@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (840, "light"), (360, "dark")])
def test_no_overflow_error_or_request(gallery, width, scheme):
    paths = [*gallery[0].glob("*.html"), *(ROOT / "reports").glob("*.html")]
    errors, requests, too_wide = [], [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": width, "height": 800}, color_scheme=scheme)
        page.on("console", lambda message: errors.append(message.text))
        page.on("pageerror", errors.append)
        page.on("dialog", errors.append)
        page.on("request", lambda request: requests.append(request.url))
        for path in paths:
            page.goto(path.as_uri())
            page.evaluate("document.querySelectorAll('details').forEach(it => it.open = true)")
            if page.evaluate("document.documentElement.scrollWidth") > width:
                too_wide.append(path.name)
    assert len(paths) > 15 and (errors, too_wide) == ([], [])
    assert requests == [path.as_uri() for path in paths]
