"""A form takes effect once, and each duplicate of it gets that result."""

from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from playwright.sync_api import expect

from memloft import Client
from tests.support.account import Account
from tests.support.browser import (
    click_button,
    click_link,
    expect_notice,
    fill_popover,
    open_editor,
    open_path,
    submit_popover,
)
from tests.support.deployment import sqlite_only


@pytest.fixture
def double_click(dual_mode_page, javascript_enabled):
    """Clicks a button again after the server has processed the first POST, but before its response arrives."""

    def double_click(name):
        button = dual_mode_page.get_by_role("button", name=name, exact=True).filter(visible=True).first
        button.scroll_into_view_if_needed()
        box, held_routes = button.bounding_box(), []
        position = (box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        dual_mode_page.route("**/*", lambda route: held_routes.append(route), times=1)
        with dual_mode_page.expect_request(lambda request: request.method == "POST"):
            dual_mode_page.mouse.click(*position)
        while not held_routes:
            dual_mode_page.context.cookies()  # lets Playwright dispatch the route handler
        response = held_routes[0].fetch(max_redirects=0)
        if javascript_enabled:
            dual_mode_page.mouse.click(*position)
            held_routes[0].fulfill(response=response)  # the script suppresses the second POST
        else:
            with dual_mode_page.expect_response(lambda response: response.request.method == "POST") as duplicate:
                dual_mode_page.mouse.click(*position)
            assert duplicate.value.status == response.status
            held_routes[0].abort()

    return double_click


@sqlite_only
def test_a_double_click_creates_one_store_and_one_working_token(dual_mode_page, double_click, client):
    fill_popover(dual_mode_page, "New store", name="notes")
    double_click("Create store")
    expect(dual_mode_page.get_by_role("heading", level=1)).to_have_text("notes")
    open_path(dual_mode_page, "/tokens")
    fill_popover(dual_mode_page, "New admin token", name="backend")
    double_click("Issue token")
    with Client(client.url, dual_mode_page.locator("#secret").inner_text()) as backend:
        assert [store.name for store in backend.stores()] == ["notes"]
    dual_mode_page.reload()
    assert sorted(token.name for token in client.tokens()) == ["backend", "test"]


def test_a_double_click_reports_the_success_of_each_write(dual_mode_page, double_click, client, store):
    open_path(dual_mode_page, f"/stores/{store}/edit?path=a.md")
    double_click("Save")
    expect_notice(dual_mode_page, "Saved.")
    fill_popover(dual_mode_page, "Move", to="b.md")
    double_click("Move here")
    expect_notice(dual_mode_page, "Moved.")
    click_link(dual_mode_page, "Activity")
    click_link(dual_mode_page, "Undo these")
    double_click("Undo now")
    expect_notice(dual_mode_page, "Undone.")
    assert [change.operation for change in client.changes(store)] == ["created", "updated", "deleted"]
    open_path(dual_mode_page, "/erase")
    dual_mode_page.get_by_label("Path").fill("b.md")
    dual_mode_page.locator("form:has([name=path]) button").click()
    double_click("Erase permanently")
    expect(dual_mode_page.get_by_role("heading", level=1)).to_have_text("Erased")
    dual_mode_page.reload()
    expect(dual_mode_page.get_by_role("heading", level=1)).to_have_text("Erased")
    open_path(dual_mode_page, f"/stores/{store}/settings")
    fill_popover(dual_mode_page, "Delete", name="notes")
    double_click("Delete store")
    expect_notice(dual_mode_page, "is deleted")


@sqlite_only
def test_a_double_click_that_ends_the_session_is_not_reported_as_a_failure(dual_mode_page, double_click, account):
    double_click("Sign out")
    dual_mode_page.get_by_label("Admin token").fill(account.token)
    double_click("Sign in")
    dual_mode_page.get_by_role("link", name="Tokens").click()
    fill_popover(dual_mode_page, "Revoke")
    double_click("Revoke token")
    expect(dual_mode_page.get_by_role("heading", level=1)).to_have_text("Sign in")


@sqlite_only
def test_a_different_submission_after_back_takes_effect(dual_mode_page, client, store):
    client.put(store, "a.md", "one\ntwo\nthree\n")
    open_editor(dual_mode_page, store, "a.md").fill("ONE\ntwo\nthree\n")
    click_button(dual_mode_page, "Save")
    expect_notice(dual_mode_page, "Saved.")
    dual_mode_page.go_back()
    dual_mode_page.get_by_label("Content").fill("ONE\ntwo\nTHREE\n")
    click_button(dual_mode_page, "Save")
    expect_notice(dual_mode_page, "Saved.")
    assert client.read(store, "a.md").content == "ONE\ntwo\nTHREE\n"


def test_concurrent_duplicates_of_an_erasure_get_the_same_result(page, client, store):
    client.put(store, "a.md", "key zqwombat71\n")
    open_path(page, "/erase")
    page.get_by_label("Text").fill("zqwombat71")
    click_button(page, "Preview")
    form = page.locator("form:has([name=fingerprint])")
    fields = form.evaluate("form => Object.fromEntries(new FormData(form))")
    url, cookies = page.url, {cookie["name"]: cookie["value"] for cookie in page.context.cookies()}
    with ThreadPoolExecutor() as pool:
        responses = list(pool.map(lambda _: httpx.post(url, data=fields, cookies=cookies, trust_env=False), range(4)))
    [html] = {response.text for response in responses}
    assert "<h1>Erased</h1>" in html


def test_the_database_does_not_contain_an_issued_token(browser, sqlite_deployment):
    with browser.new_context() as context, Account(sqlite_deployment.serve()).client() as client:
        page = context.new_page()
        page.goto(client.console_link())
        open_path(page, "/tokens")
        submit_popover(page, "New admin token", "Issue token", name="backend")
        secret = page.locator("#secret").inner_text().encode()
    stored = b"".join(path.read_bytes() for path in sqlite_deployment.directory.rglob("*") if path.is_file())
    assert b"backend" in stored
    encodings = [secret, *(b64encode(secret[offset : offset + 30]) for offset in range(3))]
    assert not any(encoding in stored for encoding in encodings)
