"""A form applies to the version, preview and session that its page showed, or reports that it was not applied."""

import pytest
from playwright.sync_api import expect

from memloft import Client, Move, Put
from tests.support.browser import click_button, click_link, expect_notice, open_editor, open_path, submit_popover
from tests.support.deployment import sqlite_only

SECRET = "zqwombat71"
STALE_NOTICE = "this changed after you saw it"


def read_files(client, store):
    return {file.path: client.read(store, file.path).content for file in client.files(store)}


def preview_erasure(page, field, value):
    open_path(page, "/erase")
    page.locator(f"[name={field}]").fill(value)
    page.locator(f"form:has([name={field}]) button").click()
    expect(page.get_by_role("button", name="Erase permanently")).to_be_visible()


@sqlite_only
def test_text_restored_by_back_is_saved_against_its_own_base(dual_mode_page, client, store):
    client.put(store, "a.md", "one\ntwo\n")
    open_editor(dual_mode_page, store, "a.md").fill("ONE\ntwo\n")
    click_link(dual_mode_page, "Settings")
    client.append(store, "a.md", "three\n")
    dual_mode_page.go_back()
    expect(dual_mode_page.get_by_label("Content")).to_have_value("ONE\ntwo\n")
    click_button(dual_mode_page, "Save")
    expect_notice(dual_mode_page, "Saved, and merged")
    assert read_files(client, store) == {"a.md": "ONE\ntwo\nthree\n"}


@sqlite_only
@pytest.mark.parametrize("corrected", ["one\ntwo\n", "one\n"], ids=["changed_line", "removed_line"])
def test_back_after_a_save_edits_the_current_text(dual_mode_page, client, store, corrected):
    client.put(store, "a.md", "one\n")
    open_editor(dual_mode_page, store, "a.md").fill("one\ntwoo\n")
    click_button(dual_mode_page, "Save")
    expect_notice(dual_mode_page, "Saved.")
    client.append(store, "a.md", "agent\n")
    dual_mode_page.go_back()
    expect(dual_mode_page.get_by_label("Content")).to_have_value("one\ntwoo\nagent\n")
    dual_mode_page.get_by_label("Content").fill(f"{corrected}agent\n")
    click_button(dual_mode_page, "Save")
    expect_notice(dual_mode_page, "Saved.")
    assert read_files(client, store) == {"a.md": f"{corrected}agent\n"}


def open_saved_editor(page, client, store):
    """Leave `page` as the back/forward cache would restore it after a save. Playwright disables that cache."""
    client.put(store, "a.md", "one\n")
    open_editor(page, store, "a.md").fill("one\ntwoo\n")
    page.locator("form:has([name=content])").evaluate(
        "async form => { await fetch(form.action, {method: 'POST', body: new URLSearchParams(new FormData(form))}) }"
    )
    client.append(store, "a.md", "agent\n")


def test_a_second_save_from_one_editor_is_not_merged_with_its_first(page, client, store):
    open_saved_editor(page, client, store)
    page.get_by_label("Content").fill("one\ntwo\n")
    click_button(page, "Save")
    expect_notice(page, "already saved once")
    expect(page.get_by_label("Your text was not saved")).to_have_value("one\ntwo\n")
    expect(page.locator("[name=content]")).to_have_value("one\ntwoo\nagent\n")
    page.locator("[name=content]").fill("one\ntwo\nagent\n")
    click_button(page, "Save")
    expect_notice(page, "Saved.")
    assert read_files(client, store) == {"a.md": "one\ntwo\nagent\n"}


@sqlite_only
def test_a_saved_editor_from_the_back_forward_cache_loads_the_current_text(page, client, store):
    open_saved_editor(page, client, store)
    page.evaluate("dispatchEvent(new PageTransitionEvent('pageshow', {persisted: true}))")
    expect(page.get_by_label("Content")).to_have_value("one\ntwoo\nagent\n")


@pytest.mark.parametrize("target", [{"text": SECRET}, {"path": "a.md"}], ids=["text", "memory"])
def test_back_after_an_erasure_says_that_the_typed_text_cannot_be_saved(page, client, store, target):
    client.put(store, "a.md", f"key {SECRET}\n")
    open_editor(page, store, "a.md").fill(f"my key {SECRET}\n")
    click_link(page, "Settings")
    client.erase(store=store, **target)
    page.go_back()
    expect_notice(page, "this copy cannot be saved")


@sqlite_only
def test_go_back_after_a_failed_erasure_opens_the_erase_form(page, client, store):
    client.put(store, "a.md", "text")
    preview_erasure(page, "path", "a.md")
    client.delete_store(store)
    click_button(page, "Erase permanently")
    click_link(page, "Go back")
    expect(page.get_by_role("heading", level=1)).to_have_text("Erase")


@sqlite_only
def test_a_move_to_a_slash_moves_to_the_root(page, client, store):
    client.put(store, "log/today.md", "text")
    open_path(page, f"/stores/{store}?path=log/today.md")
    submit_popover(page, "Move", "Move", to="/")
    expect_notice(page, "Moved.")
    assert list(read_files(client, store)) == ["today.md"]


@sqlite_only
def test_saving_after_a_conflict_keeps_the_other_writers_remaining_changes(page, client, store):
    client.put(store, "a.md", "one\ntwo\nthree\nfour\nfive\n")
    open_editor(page, store, "a.md").fill("one\nmine\nthree\nfour\nfive\n")
    client.put(store, "a.md", "one\ntheirs\nthree\nfour\nFIVE\n")
    click_button(page, "Save")
    expect(page.get_by_label("Content")).to_have_value("one\nmine\nthree\nfour\nFIVE\n")
    click_button(page, "Save")
    expect_notice(page, "Saved.")
    assert read_files(client, store) == {"a.md": "one\nmine\nthree\nfour\nFIVE\n"}


@pytest.mark.parametrize("concurrent_change", [None, "edit", "delete"])
@pytest.mark.parametrize("target", [{"text": SECRET}, {"path": "a.md"}], ids=["text", "memory"])
def test_the_editor_does_not_save_erased_text(page, client, store, target, concurrent_change):
    client.put(store, "a.md", f"key {SECRET}\n")
    open_editor(page, store, "a.md").fill(f"my key {SECRET}\n")
    if concurrent_change:
        client.put(store, "a.md", "no key\n") if concurrent_change == "edit" else client.delete(store, "a.md")
        click_button(page, "Save")
        expect_notice(page, "while you were editing")
    client.erase(store=store, **target)
    expected_content = read_files(client, store).get("a.md", "")
    click_button(page, "Save")
    expect_notice(page, "Text was erased" if expected_content else "This memory was erased or deleted")
    expect(page.get_by_label("Your text was not saved")).to_have_value(f"my key {SECRET}\n")
    expect(page.locator("[name=content]")).to_have_value(expected_content)
    click_button(page, "Save")
    expect_notice(page, "Saved.")
    assert read_files(client, store) == {"a.md": expected_content}


@sqlite_only
def test_a_memory_deleted_during_an_edit_is_created_by_saving_again(page, client, store):
    client.put(store, "a.md", "one\n")
    open_editor(page, store, "a.md").fill("mine\n")
    client.delete(store, "a.md")
    click_button(page, "Save")
    expect_notice(page, "deleted this memory")
    click_button(page, "Save")
    expect_notice(page, "Saved.")
    assert read_files(client, store) == {"a.md": "mine\n"}


@sqlite_only
def test_store_settings_do_not_overwrite_a_concurrent_change(page, client, store):
    open_path(page, f"/stores/{store}/settings")
    page.get_by_label("Description").fill("mine")
    client.update_store(store, name="diary")
    click_button(page, "Save")
    expect_notice(page, "Saved.")
    assert (client.store(store).name, client.store(store).description) == ("diary", "mine")
    page.get_by_label("Description").fill("mine again")
    client.update_store(store, description="theirs")
    click_button(page, "Save")
    expect(page.get_by_label("Your text was not saved")).to_have_value("mine again")
    assert client.store(store).description == "theirs"


@sqlite_only
def test_a_trailing_newline_is_not_part_of_the_text_to_erase(page, client, store):
    client.put(store, "a.md", f"key {SECRET}\r\nuse {SECRET} daily\n")
    preview_erasure(page, "text", f"{SECRET}\n")
    expect(page.locator(".snippet")).to_contain_text(["Line 1: key [erased]", "Line 2: use [erased] daily"])
    click_button(page, "Erase permanently")
    expect(page.get_by_role("heading", level=1)).to_have_text("Erased")
    assert read_files(client, store) == {"a.md": "key [erased]\r\nuse [erased] daily\n"}


def test_an_erasure_is_previewed_again_if_another_memory_takes_the_path(page, client, store):
    client.put(store, "today.md", "old")
    preview_erasure(page, "path", "today.md")
    client.commit(store, [Move("today.md", "monday.md"), Put("today.md", "new")])
    click_button(page, "Erase permanently")
    expect_notice(page, STALE_NOTICE)
    assert read_files(client, store) == {"monday.md": "old", "today.md": "new"}
    click_button(page, "Erase permanently")
    expect(page.get_by_role("heading", level=1)).to_have_text("Erased")
    assert "today.md" not in read_files(client, store)


@sqlite_only
@pytest.mark.parametrize("path", ["log", "log/today.md"])
@pytest.mark.parametrize(("action", "fields"), [("Delete", {}), ("Move", {"to": "old/"})])
def test_move_and_delete_do_not_apply_to_a_memory_that_the_page_did_not_show(page, client, store, path, action, fields):
    client.put(store, "log/today.md", "same")
    open_path(page, f"/stores/{store}?path={path}")
    client.commit(store, [Move("log/today.md", "monday.md"), Put("log/today.md", "same")])
    submit_popover(page, action, action, **fields)
    expect_notice(page, STALE_NOTICE)
    assert list(read_files(client, store)) == ["log/today.md", "monday.md"]
    client.put(store, "monday.md", "unrelated")
    submit_popover(page, action, action, **fields)
    expect_notice(page, f"{action}d.")
    moved_paths = {"log": ["old/log/today.md"], "log/today.md": ["old/today.md"]}[path] if fields else []
    assert list(read_files(client, store)) == ["monday.md", *moved_paths]


@sqlite_only
def test_restoring_a_version_restores_its_path_and_reports_the_actual_result(page, client, store):
    created = client.commit(store, [Put("inbox.md", "text")]).changes[0]
    client.commit(store, [Move("inbox.md", "old/inbox.md"), Put("inbox.md", "other")])

    def open_first_version():
        open_path(page, f"/stores/{store}/history?memory={created.memory_id}&version={created.version_id}")

    open_first_version()
    click_button(page, "Restore this version")
    expect_notice(page, "already exists at 'inbox.md'")
    client.delete(store, "inbox.md")
    open_first_version()
    client.append(store, "old/inbox.md", " and more")
    click_button(page, "Restore this version")
    expect_notice(page, STALE_NOTICE)
    for expected_notice in ("Restored.", "Nothing was changed"):
        open_first_version()
        click_button(page, "Restore this version")
        expect_notice(page, expected_notice)
        assert read_files(client, store) == {"inbox.md": "text"}


@pytest.mark.parametrize("second_name", ["reviewer", "coder"])
def test_writers_that_share_a_run_label_are_undone_separately(page, account, client, store, second_name):
    for path, name in [("first.md", "coder"), ("second.md", second_name)]:
        with Client(client.url, account.create_token(name=name), run="nightly") as writer:
            writer.put(store, path, "text\n")
    open_path(page, f"/stores/{store}/activity")
    expect(page.locator(".card-head h2")).to_contain_text([f"{second_name} nightly", "coder nightly"])
    click_link(page, "Undo this run")
    click_button(page, "Undo now")
    expect_notice(page, "Undone.")
    assert list(read_files(client, store)) == ["first.md"]


def test_an_undo_is_previewed_again_if_its_effect_has_changed(page, account, client, store):
    with account.client(run="nightly") as writer:
        writer.commit(store, [Put("a.md", "a\n"), Put("b.md", "b\n")])
    open_path(page, f"/stores/{store}/undo?run=nightly")
    client.put(store, "b.md", "edited\n")
    click_button(page, "Undo now")
    expect_notice(page, STALE_NOTICE)
    assert list(read_files(client, store)) == ["a.md", "b.md"]
    click_button(page, "Undo all but the conflicts")
    expect_notice(page, "Undone.")
    assert list(read_files(client, store)) == ["b.md"]
    open_path(page, f"/stores/{store}/undo?run=nightly")
    expect(page.locator(".notice, .empty")).to_have_text(["b.md: The same lines were edited since."])


@sqlite_only
def test_confirming_an_undo_reports_that_it_is_already_done(page, account, client, store):
    with account.client(run="nightly") as writer:
        writer.put(store, "a.md", "a\n")
    open_path(page, f"/stores/{store}/undo?run=nightly")
    client.undo(store, run="nightly")
    click_button(page, "Undo now")
    expect_notice(page, STALE_NOTICE)
    expect(page.locator(".empty")).to_have_text("These changes are already undone.")


@sqlite_only
@pytest.mark.parametrize("action", ["sign_out", "revoke", "save"])
def test_a_form_reports_that_it_was_not_applied_after_a_second_sign_in(
    dual_mode_page, client, store, action, javascript_enabled
):
    client.put(store, "a.md", "one\n")
    open_editor(dual_mode_page, store, "a.md").fill("mine\n") if action == "save" else open_path(
        dual_mode_page, "/tokens"
    )
    form_path = dual_mode_page.url.split("/", 4)[4]
    second_tab = dual_mode_page.context.new_page()
    second_tab.goto(client.console_link())
    if action == "revoke":
        submit_popover(dual_mode_page, "Revoke", "Revoke token")
    else:
        click_button(dual_mode_page, "Save" if action == "save" else "Sign out")
    expect_notice(dual_mode_page, "not carried out")
    expected_heading = "You were not signed out" if action == "sign_out" else "Nothing was changed"
    expect(dual_mode_page.get_by_role("heading", level=1)).to_have_text(expected_heading)
    if action == "save":
        expect(dual_mode_page.get_by_label("Your text was not saved")).to_have_value("mine\n")
    assert read_files(client, store) == {"a.md": "one\n"}
    click_link(dual_mode_page, "Continue")
    if javascript_enabled:
        expect(dual_mode_page).to_have_url(second_tab.url + form_path)
    else:
        expect(dual_mode_page.get_by_role("heading", level=1)).to_have_text("Sign in")
