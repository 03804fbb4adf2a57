"""Browser fixtures for the console's tests."""

import re

import pytest

from tests.support.browser import launch_chromium

CLIENT_ERROR_MESSAGE = re.compile(r"Failed to load resource: the server responded with a status of 4\d\d")


@pytest.fixture(scope="module")
def browser():
    with launch_chromium() as browser:
        yield browser


@pytest.fixture
def open_page(browser, account):
    """Opens pages, and fails the test if one logs an error, shows a dialog or requests another origin."""
    violations, contexts = [], []

    def record_console_error(message):
        is_error_page = CLIENT_ERROR_MESSAGE.match(message.text) and "/static/" not in message.location["url"]
        if message.type == "error" and not is_error_page:
            violations.append(message.text)

    def open_page(**options):
        contexts.append(context := browser.new_context(base_url=account.server.url, **options))
        page = context.new_page()
        page.on("console", record_console_error)
        page.on("pageerror", violations.append)
        page.on("dialog", lambda dialog: (violations.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: request.url.startswith(account.server.url) or violations.append(request.url))
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert violations == []


@pytest.fixture
def page(open_page, client):
    """A page with a console session."""
    page = open_page()
    page.goto(client.console_link())
    return page


@pytest.fixture(params=[True, False], ids=["javascript", "no_javascript"])
def javascript_enabled(request):
    return request.param


@pytest.fixture
def dual_mode_page(open_page, client, javascript_enabled):
    """Like `page`, once with JavaScript and once without."""
    page = open_page(java_script_enabled=javascript_enabled)
    page.goto(client.console_link())
    return page


@pytest.fixture
def store(client):
    return client.create_store("notes").id
