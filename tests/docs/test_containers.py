"""The container files are only linted, because the tests have no container engine."""

import subprocess
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SCRIPTS_DIRECTORY = Path(sysconfig.get_path("scripts"))


@pytest.mark.parametrize(
    ("filename", "linter", "options"),
    [
        ("Dockerfile", "hadolint", ["--failure-threshold", "style"]),
        ("compose.yaml", "check-jsonschema", ["--builtin-schema", "vendor.compose-spec"]),
    ],
    ids=["Dockerfile", "compose.yaml"],
)
def test_container_files_pass_their_linters(filename, linter, options):
    result = subprocess.run([SCRIPTS_DIRECTORY / linter, *options, filename], cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
