"""Rendering untrusted Markdown: no raw HTML, no images, and links only to the web or to other memories."""

import posixpath
import re
import time
from collections.abc import Callable, Sequence
from typing import Any
from urllib.parse import unquote

from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from markdown_it.token import Token
from markupsafe import Markup, escape

# The source's size bounds none of these: a reference link repeats its URL, and a table pads its short rows with cells.
_MAX_BLOCK_TOKENS = 100_000
_MAX_LINK_CHARS = 2 * 1024 * 1024
_MAX_PARSE_CPU_SECONDS = 2

_SCHEME = re.compile(r"[a-z][a-z0-9+.-]*:|//", re.IGNORECASE)
_SAFE_SCHEME = re.compile(r"https?://|mailto:", re.IGNORECASE)
_FRONT_MATTER = re.compile(r"---\r?\n(.*?\n)---\r?\n", re.DOTALL)


class _LimitExceededError(Exception):
    """The text is too expensive to render."""


class _BoundedTokenList(list[Token]):
    def append(self, token: Token) -> None:
        if len(self) == _MAX_BLOCK_TOKENS:
            raise _LimitExceededError
        super().append(token)


def _limit_block_tokens(state: StateCore) -> None:
    """The table rule creates all of its cells in one call, so only the list can interrupt it."""
    state.tokens = _BoundedTokenList()


def _check_deadline(state: Any, *_: Any) -> bool:
    """A parser rule that never matches. Some unclosed constructs take quadratic time to parse."""
    if time.thread_time() > state.env["cpu_deadline"]:
        raise _LimitExceededError
    return False


def _count_link_chars(html: str, target: str, env: Any) -> str:
    """Count `html`, or `target` if resolving it took more work, against `_MAX_LINK_CHARS`. Return `html`."""
    env["link_chars"] += max(len(html), len(target))
    if env["link_chars"] > _MAX_LINK_CHARS:
        raise _LimitExceededError
    return html


def _resolve_href(target: str, env: Any) -> str:
    if _SCHEME.match(target):
        return target
    path = unquote(target.partition("#")[0].partition("?")[0])
    resolved = posixpath.normpath(posixpath.join("/", posixpath.dirname(env["path"]), path)) if path else env["path"]
    return str(env["build_url"]("stores", env["store_id"], path=resolved.lstrip("/"), at=env["at"]))


def _render_link_open(renderer: Any, tokens: Sequence[Token], index: int, options: Any, env: Any) -> str:
    target = str(tokens[index].attrs["href"])
    html = f'<a href="{escape(_resolve_href(target, env))}" rel="noreferrer nofollow">'
    return _count_link_chars(html, target, env)


def _render_image(renderer: Any, tokens: Sequence[Token], index: int, options: Any, env: Any) -> str:
    """Render it as text. Loading it would tell its host that the memory was read, and its URL could leak content."""
    token, target = tokens[index], str(tokens[index].attrs["src"])
    return _count_link_chars(f'<span class="image">{escape(token.content)} ({escape(target)})</span>', target, env)


def _render_cell_open(renderer: Any, tokens: Sequence[Token], index: int, options: Any, env: Any) -> str:
    """The content security policy allows no `style`."""
    alignment = str(tokens[index].attrs.get("style", "")).removeprefix("text-align:")
    return f'<{tokens[index].tag} class="{alignment}">'


class _SafeLinkParser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return bool(_SAFE_SCHEME.match(url) or not _SCHEME.match(url))


_parser = _SafeLinkParser("js-default", {"maxNesting": 20})
_parser.core.ruler.before("block", "limit_block_tokens", _limit_block_tokens)
_parser.block.ruler.before("table", "check_deadline", _check_deadline, {"alt": ["paragraph", "reference"]})
_parser.inline.ruler.before("text", "check_deadline", _check_deadline)
for _name, _rule in (
    ("link_open", _render_link_open),
    ("image", _render_image),
    ("td_open", _render_cell_open),
    ("th_open", _render_cell_open),
):
    _parser.add_render_rule(_name, _rule)


def render_markdown(
    text: str, build_url: Callable[..., str], store_id: str, path: str, at: int | None
) -> Markup | None:
    """Return None if `text` exceeds a limit on the size of the output or on the time to parse it."""
    text = text.removeprefix("\ufeff")
    front_matter = Markup()
    if match := _FRONT_MATTER.match(text):
        front_matter, text = Markup('<pre class="front-matter">{}</pre>').format(match[1]), text[match.end() :]
    env = {"build_url": build_url, "store_id": store_id, "path": path, "at": at}
    env |= {"link_chars": 0, "cpu_deadline": time.thread_time() + _MAX_PARSE_CPU_SECONDS}
    try:
        return front_matter + Markup(_parser.render(text, env))
    except _LimitExceededError:
        return None
