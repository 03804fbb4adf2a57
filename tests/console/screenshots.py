"""`make screenshot` updates the README's image. With a directory, it saves every page there, per theme and viewport."""

import sys
from contextlib import closing
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.console.sample_data import create_sample_data
from tests.support.account import Account
from tests.support.browser import launch_chromium, open_path
from tests.support.deployment import Deployment

VIEWPORTS = {"desktop": {"width": 1280, "height": 800}, "phone": {"width": 390, "height": 800}}


def capture_screenshots(browser, account, theme, viewport, files_by_path):
    page = browser.new_page(color_scheme=theme, viewport=VIEWPORTS[viewport], locale="en")
    with account.client() as client:
        page.goto(client.console_link())
    for path, file in files_by_path.items():
        open_path(page, path)
        page.screenshot(path=file)


def main(output_directory=None):
    with (
        TemporaryDirectory() as data_directory,
        closing(Deployment(Path(data_directory))) as deployment,
        launch_chromium() as browser,
    ):
        account = Account(deployment.serve(), "default")
        account.token = deployment.admin_token
        pages = create_sample_data(account)
        if output_directory is None:
            capture_screenshots(browser, account, "light", "desktop", {pages["memory"]: "docs/console.png"})
            return
        for theme, viewport in product(("light", "dark"), VIEWPORTS):
            files_by_path = {
                path: Path(output_directory, f"{viewport}-{theme}-{name}.png") for name, path in pages.items()
            }
            capture_screenshots(browser, account, theme, viewport, files_by_path)


if __name__ == "__main__":
    main(*sys.argv[1:])
