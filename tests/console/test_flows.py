"""The console's user workflows, in a real browser."""

import httpx
import pytest
from playwright.sync_api import expect

from memloft import Client, NotFound, Put, Unauthenticated
from tests.support.account import Account
from tests.support.browser import click_button, click_link, expect_notice, open_editor, open_path, submit_popover
from tests.support.commands import CommandRunner
from tests.support.deployment import sqlite_only


@sqlite_only
@pytest.mark.parametrize(
    ("locale", "correction", "more_results"),
    [
        ("en-GB", "Searched for “orchard” instead of “orchrad”.", "There are more results"),
        ("zh-CN", "已将“orchrad”更正为“orchard”", "还有更多结果"),
    ],
)
def test_search_shows_corrections_dates_and_notices(open_page, client, locale, correction, more_results):
    store, page = client.create_store("notes").id, open_page(locale=locale)
    client.commit(store, [Put("plum.md", "orchard"), *(Put(f"{number}.md", "orchard") for number in range(30))])
    page.goto(client.console_link())
    open_path(page, f"/stores/{store}/search?q=orchrad")
    expect_notice(page, correction)
    expect(page.locator(".item time")).to_have_count(30)
    expect(page.get_by_text(more_results)).to_be_visible()
    expect(page.get_by_text("memloft model install")).to_be_visible()
    open_path(page, f"/stores/{store}/search?q=plum")
    expect(page.locator(".item")).to_have_count(1)
    expect(page.locator(".notice").or_(page.get_by_text(more_results))).to_have_count(0)


def test_a_token_signs_in_until_it_is_revoked(open_page, account, client):
    token, page = account.create_token(name="laptop"), open_page()
    page.goto("/~0123456789abcdef/tokens")  # a bookmark from an earlier session
    page.get_by_label("Admin token").fill("pt-wrong")
    click_button(page, "Sign in")
    expect_notice(page, "not a valid admin token")
    page.get_by_label("Admin token").fill(token)
    click_button(page, "Sign in")
    expect(page.get_by_role("heading", level=1)).to_have_text("Tokens")
    [cookie] = page.context.cookies()
    assert (cookie["httpOnly"], cookie["sameSite"], token in cookie["value"]) == (True, "Lax", False)

    client.revoke_token(next(token.id for token in client.tokens() if token.name == "laptop"))
    page.reload()
    expect(page.get_by_role("heading", level=1)).to_have_text("Sign in")


@sqlite_only
def test_a_link_signs_in_once_and_an_empty_account_shows_setup_instructions(open_page, account):
    link, first, second = CommandRunner(account)("console").strip(), open_page(), open_page()
    first.goto(link)
    expect(first.get_by_role("heading", level=2)).to_have_text(["Connect an agent", "Import a directory"])
    second.goto(link)
    expect_notice(second, "used or has expired")
    click_button(first, "Sign out")
    expect(first.get_by_role("heading", level=1)).to_have_text("Sign in")


@sqlite_only
def test_signing_in_to_another_server_on_the_host_leaves_this_one_signed_in(browser, client, sqlite_deployment):
    with browser.new_context() as context, Account(sqlite_deployment.serve()).client() as other:
        page = context.new_page()
        for server in (client, other):
            page.goto(server.console_link())
        for server in (client, other):
            page.goto(server.url)
            expect(page.get_by_role("heading", level=1)).to_have_text("Stores")


@sqlite_only
def test_a_session_requires_both_the_cookie_and_the_url_key(page, client):
    [cookie] = page.context.cookies()

    def is_authenticated(url, **cookies):
        return "Sign out" in httpx.get(url, cookies=cookies, follow_redirects=True, trust_env=False).text

    session_cookies = {cookie["name"]: cookie["value"]}
    assert is_authenticated(page.url, **session_cookies)
    assert not is_authenticated(page.url)
    assert not any(
        is_authenticated(client.url + path, **session_cookies) for path in ("/", "/~/", "/~0123456789abcdef/")
    )


@sqlite_only
def test_older_tabs_resume_the_newest_session_until_it_is_signed_out(page, client):
    open_path(page, "/tokens")
    old_url, new_tab = page.url, page.context.new_page()
    new_tab.goto(client.console_link())
    page.reload()
    expect(page).to_have_url(new_tab.url + "tokens")
    click_button(new_tab, "Sign out")
    expect(new_tab.get_by_role("heading", level=1)).to_have_text("Sign in")
    for url in (old_url, page.url):
        page.goto(url, wait_until="networkidle")
        expect(page.get_by_role("heading", level=1)).to_have_text("Sign in")


def test_a_store_is_created_edited_archived_and_deleted(page, client):
    submit_popover(page, "New store", "Create store", name="notes")
    click_link(page, "Settings")
    page.get_by_label("Name", exact=True).fill("diary")
    click_button(page, "Save")
    expect_notice(page, "Saved")
    submit_popover(page, "Archive", "Archive store")
    expect(page.get_by_role("heading", level=1)).to_have_text("diary archived")
    submit_popover(page, "Delete", "Delete store", name="notes")
    expect_notice(page, "nothing was deleted")
    page.go_back()
    page.reload()
    submit_popover(page, "Delete", "Delete store", name="diary")
    expect_notice(page, "is deleted")
    assert list(client.stores()) == []


def test_a_memory_is_created_linked_found_moved_deleted_and_restored(page, client, store):
    client.put(store, "茶/绿 茶.md", "Brewed at 80 degrees.\n")
    open_path(page, f"/stores/{store}")
    click_link(page, "New memory")
    page.get_by_label("Path").fill("people/ada.md")
    page.get_by_label("Content").fill("\n# Ada\nLikes [tea](<../茶/绿 茶.md>).\n")
    click_button(page, "Save")
    click_link(page, "tea")
    expect(page.get_by_role("article")).to_have_text("Brewed at 80 degrees.")
    assert client.read(store, "people/ada.md").content == "\n# Ada\nLikes [tea](<../茶/绿 茶.md>).\n"

    page.keyboard.press("/")
    page.keyboard.type("brewing\n")
    expect(page.locator("mark")).to_have_text("Brewed")
    click_link(page, "茶/绿 茶.md")
    submit_popover(page, "Move", "Move here", to="tea.md")
    expect_notice(page, "Moved")
    submit_popover(page, "Delete", "Delete memory")
    click_link(page, "Activity")
    click_link(page, "茶/绿 茶.md → tea.md")
    click_button(page, "Restore this version")
    expect_notice(page, "Restored")
    assert client.read(store, "tea.md").content == "Brewed at 80 degrees.\n"


@sqlite_only
def test_saving_preserves_line_endings(page, client, store):
    client.put(store, "a.md", "\ufeffone\r\ntwo\nthree\r\nfour\rend")
    textarea = open_editor(page, store, "a.md")
    textarea.fill(textarea.input_value().replace("three", "3\n3½"))
    click_button(page, "Save")
    expect_notice(page, "Saved")
    assert client.read(store, "a.md").content == "\ufeffone\r\ntwo\n3\r\n3½\r\nfour\rend"


def test_saving_over_a_newer_edit_merges_or_shows_the_conflict_with_the_typed_text(page, client, store):
    client.put(store, "a.md", "one\ntwo\n")
    open_editor(page, store, "a.md").fill("ONE\ntwo\n")
    client.append(store, "a.md", "three\n")
    click_button(page, "Save")
    expect_notice(page, "merged")
    assert client.read(store, "a.md").content == "ONE\ntwo\nthree\n"

    open_editor(page, store, "a.md").fill("ONE\nmine\nthree\n")
    client.replace(store, "a.md", "two", "theirs")
    click_button(page, "Save")
    expect_notice(page, "test changed the same lines")
    expect(page.locator("ins")).to_have_text("+theirs")
    assert client.read(store, "a.md").content == "ONE\ntheirs\nthree\n"
    client.delete(store, "a.md")
    click_button(page, "Save")
    expect_notice(page, "deleted this memory")
    page.context.clear_cookies()
    click_button(page, "Save")
    expect(page.get_by_label("Your text was not saved")).to_have_value("ONE\nmine\nthree\n")


def test_history_shows_authors_diffs_and_past_snapshots(page, client, store):
    client.commit(store, [Put("a.md", "old\n"), Put("gone.md", "x")])
    client.delete(store, "gone.md")
    client.put(store, "a.md", "new\n")
    open_path(page, f"/stores/{store}?path=a.md")
    click_link(page, "History")
    expect(page.locator("del, ins")).to_have_text(["-old", "+new"])
    page.get_by_role("navigation", name="Versions").get_by_role("link", name="test created").click()
    click_link(page, "View snapshot")
    expect(page.locator("td a")).to_have_text(["a.md", "gone.md"])
    submit_popover(page, "Go back in time", "View snapshot", time="2001-01-01T00:00")
    expect(page.get_by_role("heading", level=2)).to_have_text("This store is empty")


def test_a_run_appears_live_and_is_undone_after_a_preview(page, account, client, store):
    client.put(store, "log.md", "kept\n")
    open_path(page, f"/stores/{store}/activity")
    with Client(client.url, account.create_token(name="planner"), run="night-1") as planner:
        planner.append(store, "log.md", "wrong\n")
    client.append(store, "log.md", "later\n")
    expect(page.locator(".chart li")).to_have_text(["test2", "planner1"], timeout=30_000)
    click_link(page, "Undo this run")
    expect(page.locator("del")).to_have_text("-wrong")
    click_button(page, "Undo now")
    expect_notice(page, "Undone")
    assert client.read(store, "log.md").content == "kept\nlater\n"


@sqlite_only
def test_open_activity_tabs_hold_no_connection_and_poll_only_while_visible(page, client, store):
    tabs = [page.context.new_page() for _ in range(6)]
    for tab in tabs:
        tab.goto(page.url)
        with tab.expect_response("**/poll", timeout=10_000):  # a long poll would not respond without a write
            open_path(tab, f"/stores/{store}/activity")
    page.add_init_script("Object.defineProperty(document, 'hidden', { value: true, configurable: true })")
    poll_urls = []
    page.on("request", lambda request: request.url.endswith("/poll") and poll_urls.append(request.url))
    open_path(page, f"/stores/{store}/activity")

    client.put(store, "log.md", "new\n")

    expect(tabs[0].locator(".changes li")).to_have_count(1, timeout=30_000)
    assert poll_urls == []
    page.evaluate("delete document.hidden; document.dispatchEvent(new Event('visibilitychange'))")
    expect(page.locator(".changes li")).to_have_count(1, timeout=30_000)


def test_an_agent_is_created_given_a_mount_and_revoked(page, client, store):
    client.put(store, "MEMORY.md", "Ship on Tuesdays.\n")
    open_path(page, "/agents")
    submit_popover(page, "New agent", "Create agent", agent="coder")
    with Client(client.url, page.locator("#secret").inner_text()) as agent:
        click_link(page, "Done")
        click_button(page, "Mount")
        expect_notice(page, "Mounted")
        assert page.locator("#briefing").text_content() == agent.workspace().briefing
        assert "Ship on Tuesdays." in agent.workspace().briefing
        click_button(page, "Unmount")
        click_link(page, "coder")
        assert len(agent.workspace().stores) == 1
        submit_popover(page, "Revoke", "Revoke token")
        expect_notice(page, "Revoked")
        with pytest.raises(Unauthenticated):
            agent.workspace()
    submit_popover(page, "New admin token", "Issue token", name="backend")
    with Client(client.url, page.locator("#secret").inner_text()) as backend:
        assert backend.store(store).name == "notes"
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    click_button(page, "Copy token")
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == page.locator("#secret").inner_text()
    page.reload()
    assert [token.name for token in client.tokens()].count("backend") == 1


def test_erasing_shows_a_preview_first(page, client, store):
    client.commit(store, [Put("a.md", "key zqwombat71\n"), Put("b.md", "x")])
    for form_index, (field, value) in enumerate([("text", "zqwombat71"), ("path", "b.md")]):
        open_path(page, "/erase")
        page.locator(f"[name={field}]").fill(value)
        page.get_by_role("button", name="Preview").nth(form_index).click()
        expect(page.get_by_role("main")).to_contain_text("first written by test")
        expect(page.get_by_role("link", name="notes")).to_be_visible()
        expect(page.get_by_role("heading", level=1)).to_contain_text("destroyed" if form_index else "becomes [erased]")
        assert client.store(store).entry_count == 2 and "zqwombat71" not in page.url
        click_button(page, "Erase permanently")
        expect(page.get_by_role("heading", level=1)).to_have_text("Erased")
    assert client.read(store, "a.md", at=1).content == "key [erased]\n"
    with pytest.raises(NotFound):
        client.read(store, "b.md", at=1)
