import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.pages import world
from tests.server import PASSWORD, Server
from tests.site import PATIENCE, Site

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]


@pytest.fixture(scope="session")
def chromium():
    found = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("The pages' tests need Chromium on the PATH.")
    return found


@pytest.fixture(scope="module")
def browser(chromium):
    """For one module, because Playwright keeps an event loop running, beside which other tests cannot start theirs."""
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """The site of `world.py`, under a path prefix. A test that changes anything brings a DAG of its own."""
    with Site(tmp_path_factory.mktemp("pages") / "home") as site:
        site.configure(api__base_url="http://localhost/team")
        world.build(site)
        with Server(site) as server:
            yield server


@pytest.fixture(scope="session")
def logins(server):
    """Gives the cookie of a user who has a role."""
    cookies = {}

    def cookie(role):
        if role not in cookies:
            username = role.lower()
            if role != "Admin":
                server.add_user(username, role)
            reply = server.visitor().post("/login", data={"username": username, "password": PASSWORD})
            cookies[role] = reply.cookies["tradewind_login"]
        return {"name": "tradewind_login", "value": cookies[role], "url": f"{server.url}/"}

    return cookie


@pytest.fixture
def open_page(browser, server, logins):
    """Opens a page as a user with a role, or with None as a visitor. An error in its console fails the test."""
    opened = []

    def open_page(role="Admin", **options):
        usual = {"base_url": f"{server.url}/", "viewport": {"width": 1440, "height": 900}, "reduced_motion": "reduce"}
        context = browser.new_context(**usual | options)
        context.set_default_timeout(PATIENCE * 1000)
        context.add_cookies([logins(role)] if role else [])
        page, errors = context.new_page(), []
        page.expected_errors = []
        page.on("console", lambda message: errors.append(message.text) if message.type == "error" else None)
        page.on("pageerror", lambda error: errors.append(str(error)))
        opened.append((page, errors))
        return page

    yield open_page
    unexpected = [text for page, errors in opened for text in errors if not any(map(text.count, page.expected_errors))]
    for page, _ in opened:
        page.context.close()
    assert unexpected == []


@pytest.fixture
def page(open_page):
    return open_page()
