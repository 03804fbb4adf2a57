"""Driving the installed Chromium with Playwright."""

import os
import re
import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright


def find_chromium():
    return os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")


@contextmanager
def launch_chromium():
    executable = find_chromium()
    assert executable, (
        "The console's tests need Chromium: install it (on Debian, 'apt install chromium') or set CHROMIUM."
    )
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=["--disable-quic"])
        try:
            yield browser
        finally:
            browser.close()


def open_path(page, path):
    """Open a page of the console session that `page` is in."""
    return page.goto(re.match(r".*?/~\w+", page.url)[0] + path)


def click_button(page, name):
    page.get_by_role("button", name=name, exact=True).filter(visible=True).first.click()


def click_link(page, name):
    page.get_by_role("main").get_by_role("link", name=name, exact=True).first.click()


def fill_popover(page, summary, **fields):
    page.locator("summary").get_by_text(summary, exact=True).first.click()
    for name, value in fields.items():
        page.locator(f"details[open] [name={name}]").fill(value)


def submit_popover(page, summary, button, **fields):
    """Open a popover, fill in its form and submit it."""
    fill_popover(page, summary, **fields)
    page.locator("details[open]").get_by_role("button", name=button).click()


def expect_notice(page, text):
    expect(page.locator("[role=status], [role=alert]")).to_contain_text(text)


def open_editor(page, store, path):
    open_path(page, f"/stores/{store}?path={path}")
    click_link(page, "Edit")
    return page.get_by_label("Content")
