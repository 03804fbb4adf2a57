"""The programs in examples/ run against a real server."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.commands import CommandRunner
from tests.support.deployment import sqlite_only

EXAMPLES_DIRECTORY = Path(__file__).parents[2] / "examples"
VIEW_HEADING = "Here's the content of /memories/MEMORY.md with line numbers:"
EXPECTED_OUTPUT = {
    "per_user_memory.py": [
        f"customer-1: {VIEW_HEADING}",
        "     1\tPrefers a window seat.",
        f"customer-2: {VIEW_HEADING}",
        "     1\tPrefers an aisle seat.",
    ],
    "team_memory.py": [
        "The reviewer finds releases.md: Releases go out on Tuesdays.",
        "planner created releases.md",
        "reviewer updated releases.md",
    ],
    "undo_a_run.py": ["hours.md: Open from nine to five.", "refunds.md: Refunds need a receipt."],
}


@sqlite_only
@pytest.mark.parametrize("filename", sorted(path.name for path in EXAMPLES_DIRECTORY.glob("*.py")))
def test_an_example_prints_the_expected_output(account, filename):
    result = subprocess.run(
        [sys.executable, EXAMPLES_DIRECTORY / filename], env=CommandRunner(account).env, capture_output=True, text=True
    )
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.splitlines() == EXPECTED_OUTPUT[filename]
