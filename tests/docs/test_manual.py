"""The manual's examples run and its links resolve. CONTRIBUTING.md explains which fences are executed."""

import os
import re
import shlex
import subprocess
import sys
from itertools import pairwise
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from markdown_it import MarkdownIt

from tests.support.account import FORWARD_PREFIX

ROOT = Path(__file__).parents[2]
MANUAL_PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
DOCUMENTED_URL = "http://127.0.0.1:7420"
RUNNERS = {"sh": ".", "python": shlex.quote(sys.executable)}
OUTPUT_FENCE = "text output"
UNSUPPORTED_LANGUAGES = {"bash", "shell", "zsh", "py", "python3"}


def parse_tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def find_fences(page):
    return [token for token in parse_tokens(page) if token.type == "fence"]


def parametrize_pages(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


def create_reader_environment(server, directory):
    """Set up `directory` like a clone in which `make run` is running, and return a reader's shell environment."""
    (directory / ".venv/bin").mkdir(parents=True)
    (directory / ".venv/bin/activate").touch()
    (directory / ".curlrc").write_text("fail\nshow-error\n")
    return server.deployment.env | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "HOME": str(directory),
        "CURL_HOME": str(directory),
        "MEMLOFT_URL": server.url,
        "no_proxy": "127.0.0.1",
        # An example that omits its base URL must not send requests to a vendor.
        "QODER_FORWARD_BASE_URL": server.url + FORWARD_PREFIX,
        "ANTHROPIC_BASE_URL": server.url,
    }


def test_examples_run_in_order_on_one_server_and_print_the_documented_output(sqlite_deployment, tmp_path):
    server, directory = sqlite_deployment.serve(), tmp_path / "clone"
    environment = create_reader_environment(server, directory)
    for page in MANUAL_PAGES:
        run_page_examples(page, server, directory, environment)


def run_page_examples(page, server, directory, environment):
    script, expected_outputs = ["set -euo pipefail"], {}
    for fence in find_fences(page):
        text = fence.content.replace(DOCUMENTED_URL, server.url)
        if fence.info in RUNNERS:
            example = directory.parent / f"{page.name}-line-{fence.map[0] + 1}"
            output = Path(f"{example}.out")
            example.write_text(text)
            script.append(f"echo {example.name} >&2")
            script.append(f"{RUNNERS[fence.info]} {shlex.quote(str(example))} > {shlex.quote(str(output))}")
        elif fence.info == OUTPUT_FENCE:
            expected_outputs[output] = text.strip()

    result = subprocess.run(
        ["bash", "-c", "\n".join(script)],
        cwd=directory,
        env=environment,
        input="",
        capture_output=True,
        text=True,
        timeout=120,
    )

    assert result.returncode == 0, result.stderr
    assert {output: output.read_text().strip() for output in expected_outputs} == expected_outputs


@parametrize_pages(MANUAL_PAGES)
def test_no_fence_uses_a_language_alias_that_is_not_executed(page):
    assert not {fence.info for fence in find_fences(page)} & UNSUPPORTED_LANGUAGES, (
        "use sh or python for a fence that runs, or console for one that does not"
    )


@parametrize_pages(sorted({*MANUAL_PAGES, *ROOT.glob("*.md")}))
def test_links_resolve_to_existing_files_and_headings(page):
    inline = [child for token in parse_tokens(page) for child in token.children or ()]
    targets = [urlsplit(child.attrs.get("href") or child.attrs.get("src") or "") for child in inline]
    for target in targets:
        if not target.scheme:
            file = page.parent / (target.path or page.name)
            assert target.fragment in list_anchors(file) if target.fragment else file.exists(), target.geturl()


def list_anchors(page):
    headings = [text.content for token, text in pairwise(parse_tokens(page)) if token.type == "heading_open"]
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
