"""Rendering templates in the browser's language, with automatic HTML escaping."""

import gettext
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from memloft.model import to_datetime
from memloft.server.console.markdown import render_markdown
from memloft.text.diff import format_unified_diff

_PACKAGE_DIRECTORY = Path(__file__).parent
_LANGUAGES = ("en", "zh")
_MAX_DIFF_LINES = 2000


def render_template(template_name: str, accept_language: str, /, **context: Any) -> str:
    requested_languages = (tag.strip()[:2].lower() for tag in accept_language.split(","))
    language = next((language for language in requested_languages if language in _LANGUAGES), "en")
    return _get_environment(language).get_template(template_name).render(context)


@cache
def _get_environment(language: str) -> Environment:
    environment = Environment(
        loader=FileSystemLoader(_PACKAGE_DIRECTORY / "templates"),
        extensions=["jinja2.ext.i18n"],
        autoescape=True,
        auto_reload=False,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    translations = gettext.translation("console", _PACKAGE_DIRECTORY / "locale", [language], fallback=language == "en")
    environment.install_gettext_translations(translations, newstyle=True)  # type: ignore[attr-defined]
    environment.globals.update(
        language=language, format_unified_diff=format_unified_diff, max_diff_lines=_MAX_DIFF_LINES
    )
    environment.filters.update(
        to_datetime=to_datetime, markdown=render_markdown, format_number="{:,}".format, basename=_get_basename
    )
    return environment


def _get_basename(path: str) -> str:
    return path.rstrip("/").rpartition("/")[2]
