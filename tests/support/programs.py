"""A pytest plugin that deselects and reports the tests whose required program is not installed.

With `--everything`, as in CI, those tests run and fail.
"""

import shutil

from tests.support.browser import find_chromium
from tests.support.postgres import find_postgres_bin_directory

# Debian package: (function that finds its program, keyword in the name or fixtures of the tests that need it).
PROGRAMS = {
    "postgresql": (find_postgres_bin_directory, "postgres"),
    "pgbouncer": (lambda: shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer"), "pgbouncer"),
    "chromium": (find_chromium, "open_page"),
    "curl": (lambda: shutil.which("curl"), "test_examples_run"),
    "make": (lambda: shutil.which("make"), "test_make_run"),
    "openssl": (lambda: shutil.which("openssl"), "https"),
}


def find_missing_packages(config):
    return (
        {}
        if config.getoption("everything")
        else {name: keyword for name, (find, keyword) in PROGRAMS.items() if not find()}
    )


def pytest_addoption(parser):
    parser.addoption("--everything", action="store_true", help="Also run the tests whose programs are missing.")


def pytest_collection_modifyitems(config, items):
    keywords = find_missing_packages(config).values()
    deselected = {
        item for item in items if any(keyword in item.name or keyword in item.fixturenames for keyword in keywords)
    }
    config.hook.pytest_deselected(items=list(deselected))
    items[:] = [item for item in items if item not in deselected]


def pytest_terminal_summary(terminalreporter, config):
    if package_names := " ".join(find_missing_packages(config)):
        message = f"Tests that need missing programs did NOT run. On Debian: apt install {package_names}"
        terminalreporter.write_line(message, yellow=True, bold=True)
