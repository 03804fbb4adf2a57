"""The dependencies that pyproject.toml declares."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).parents[2]
DEVELOPMENT_EXTRAS = {"test", "lint"}


def get_distribution_name(requirement):
    """The normalized name (PEP 503), without extras or a version."""
    return re.sub(r"[-_.]+", "-", re.match(r"[\w.-]+", requirement)[0]).lower()


def iterate_imported_modules(directory):
    for path in directory.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.level == 0:
                yield node.module


def test_every_package_that_the_source_imports_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [group for name, group in project["optional-dependencies"].items() if name not in DEVELOPMENT_EXTRAS]
    declared = {get_distribution_name(item) for group in (project["dependencies"], *extras) for item in group}
    packages = {module.partition(".")[0] for module in iterate_imported_modules(ROOT / "src")}
    packages -= {"memloft", *sys.stdlib_module_names}
    distributions = packages_distributions()

    assert "msgspec" in packages
    undeclared = {name for name in packages if declared.isdisjoint(map(get_distribution_name, distributions[name]))}
    assert undeclared == set()
