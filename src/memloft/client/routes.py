"""The request behind each method of the client, defined once and without I/O."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from functools import partial
from operator import attrgetter
from typing import Any, Literal
from urllib.parse import quote

from memloft import model
from memloft.client.hits import Hits
from memloft.client.requests import PagedRequest, Request
from memloft.errors import Invalid, NotFound
from memloft.model import Change, Committed, Erased, File, Files, Listing, Op, Store, Undone
from memloft.text.paths import normalize_path

Point = int | datetime | str

_API = "/api/v1"
_PAGE_SIZE = 1000
_FOLLOW_WAIT_SECONDS = 30
_MAX_QUOTED_IDS = 10


class Routes:
    """Each method has the name and parameters of the client's method. `store` is always a store's ID."""

    def __init__(self, url: str) -> None:
        self._url = url

    # Stores

    def create_store(
        self, name: str, description: str = "", metadata: Mapping[str, str] | None = None
    ) -> Request[Store]:
        body = model.CreateStoreRequest(name, description, dict(metadata or {}))
        return Request("POST", f"{_API}/stores", Store, body=body)

    def stores(self) -> PagedRequest[Store]:
        """Newest first."""
        return _build_paged_request(f"{_API}/stores", Listing[Store])

    def store(self, store: str) -> Request[Store]:
        return Request("GET", _build_store_path(store), Store)

    def find_store(self, name: str) -> Request[str]:
        """Return the ID of the only store with that name."""
        query = {"name": name, "limit": _PAGE_SIZE}
        get_id = partial(_get_only_store_id, name)
        return Request("GET", f"{_API}/stores", Listing[model.StoreName], query, get_result=get_id)

    def update_store(
        self,
        store: str,
        *,
        name: str | None = None,
        description: str | None = None,
        metadata: Mapping[str, str] | None = None,
    ) -> Request[Store]:
        """Replace the fields that are not None. `metadata` replaces the whole map."""
        body = model.UpdateStoreRequest(name, description, None if metadata is None else dict(metadata))
        return Request("POST", _build_store_path(store), Store, body=body)

    def archive_store(self, store: str) -> Request[Store]:
        return Request("POST", _build_store_path(store, "archive"), Store)

    def delete_store(self, store: str) -> Request[None]:
        """Delete the store and its history permanently."""
        return Request("DELETE", _build_store_path(store), model.Deleted, get_result=lambda _: None)

    def mounts(self, store: str) -> PagedRequest[model.StoreMount]:
        return _build_paged_request(_build_store_path(store, "mounts"), Listing[model.StoreMount])

    # Files

    def read(self, store: str, path: str, *, at: Point | None = None) -> Request[File]:
        return Request("GET", _build_store_path(store, "files", quote(normalize_path(path))), File, {"at": at})

    def files(
        self, store: str, prefix: str = "", *, at: Point | None = None, content: bool = False
    ) -> PagedRequest[File]:
        """In path order, all from one snapshot of the store."""
        return _build_paged_request(_build_store_path(store, "files"), Files, prefix=prefix, at=at, content=content)

    def file_pages(
        self, store: str, prefix: str = "", *, at: Point | None = None, content: bool = False
    ) -> PagedRequest[Files]:
        """At least one page, each with the `seq` of the snapshot."""
        return PagedRequest(self.files(store, prefix, at=at, content=content).first, lambda page: [page])

    def commit(self, store: str, ops: Iterable[Op], message: str | None = None) -> Request[Committed]:
        """Apply the operations atomically. If the result `has_more`, `changes(since=seq, until=seq)` lists all."""
        body = model.CommitRequest(list(ops), message)
        return Request("POST", _build_store_path(store, "commits"), Committed, body=body)

    def put(
        self, store: str, path: str, content: str, *, if_sha256: str | None = None, if_absent: bool = False
    ) -> Request[Committed]:
        return self.commit(store, [model.Put(path, content, if_absent, if_sha256=if_sha256)])

    def append(self, store: str, path: str, content: str) -> Request[Committed]:
        return self.commit(store, [model.Append(path, content)])

    def replace(self, store: str, path: str, old: str, new: str) -> Request[Committed]:
        return self.commit(store, [model.Replace(path, old, new)])

    def move(self, store: str, path: str, to: str) -> Request[Committed]:
        return self.commit(store, [model.Move(path, to)])

    def delete(self, store: str, path: str, *, if_sha256: str | None = None) -> Request[Committed]:
        return self.commit(store, [model.Delete(path, if_sha256=if_sha256)])

    def search(
        self,
        store: str,
        query: str,
        *,
        prefix: str = "",
        limit: int = 10,
        highlight: bool = False,
        mode: model.SearchMode | None = None,
        since: datetime | str | None = None,
        until: datetime | str | None = None,
    ) -> Request[Hits]:
        """Best match first. `query` is plain text. `since` and `until` are inclusive bounds on `updated_at`."""
        filters = {"prefix": prefix, "since": since, "until": until}
        params = {"q": query, "limit": limit, "highlight": highlight, "mode": mode, **filters}
        return Request("GET", _build_store_path(store, "search"), model.SearchResults, params, get_result=Hits)

    def grep(self, text: str, store: str | None = None, *, prefix: str = "") -> PagedRequest[model.MatchingLine]:
        """The lines that contain `text`, ignoring case, in `store` or in every store that the token may read."""
        return _build_paged_request(f"{_API}/grep", Listing[model.MatchingLine], q=text, store=store, prefix=prefix)

    # History

    def changes(
        self,
        store: str,
        *,
        since: Point | None = None,
        until: Point | None = None,
        path: str | None = None,
        memory_id: str | None = None,
        actor: str | None = None,
        run: str | None = None,
        order: Literal["asc", "desc"] = "asc",
        page_size: int = _PAGE_SIZE,
    ) -> PagedRequest[Change]:
        filters = {"since": since, "until": until, "path": path, "memory_id": memory_id, "actor": actor, "run": run}
        route = _build_store_path(store, "changes")
        return _build_paged_request(route, Listing[Change], **filters, order=order, limit=page_size)

    def poll(
        self, store: str, cursor: str | None = None, *, since: Point | None = None, wait: float = 0
    ) -> Request[Listing[Change]]:
        """Return one page of the change feed, long polling for up to `wait` seconds while it is empty."""
        query = {"cursor": cursor, "since": since, "wait": wait or None, "limit": _PAGE_SIZE}
        return Request("GET", _build_store_path(store, "changes"), Listing[Change], query)

    def follow(self, store: str, *, since: Point | None = None) -> PagedRequest[Change]:
        """Yield every change once and in order. The iterator never ends."""
        return PagedRequest(self.poll(store, since=since, wait=_FOLLOW_WAIT_SECONDS), is_endless=True)

    def undo(
        self,
        store: str,
        *,
        actor: str | None = None,
        run: str | None = None,
        seq: int | None = None,
        since: Point | None = None,
        until: Point | None = None,
        path: str | None = None,
        dry_run: bool = False,
        skip_conflicts: bool = False,
    ) -> Request[Undone]:
        span = _encode_point(since), _encode_point(until)
        body = model.UndoRequest(actor, run, seq, *span, path, dry_run, skip_conflicts)
        return Request("POST", _build_store_path(store, "undo"), Undone, body=body)

    def erase(
        self,
        *,
        store: str | None = None,
        path: str | None = None,
        text: str | None = None,
        user: str | None = None,
        dry_run: bool = False,
        if_fingerprint: str | None = None,
    ) -> Request[Erased]:
        """Permanently destroy a memory (`store` and `path`), a `text` (in one `store` or all), or a `user`.

        Pass a dry run's `fingerprint` as `if_fingerprint` to erase only if the targets are still the same.
        """
        body = model.ErasureRequest(store, path, text, user, dry_run, if_fingerprint)
        return Request("POST", f"{_API}/erasures", Erased, body=body, is_idempotent=False)

    # Agents

    def add_agent(
        self,
        agent: str,
        user: str,
        *,
        label: str | None = None,
        mounts: Iterable[str] = (),
        ttl_seconds: int | None = None,
    ) -> Request[model.AgentAdded]:
        """Issue a token for that agent and user. Their default store is created if it does not exist."""
        body = model.AgentRequest(agent=agent, user=user, label=label, mounts=list(mounts), ttl_seconds=ttl_seconds)
        return Request("POST", f"{_API}/agents", model.AgentAdded, body=body, is_idempotent=False)

    def agents(self, *, agent: str | None = None, user: str | None = None) -> PagedRequest[model.Agent]:
        return _build_paged_request(f"{_API}/agents", Listing[model.Agent], agent=agent, user=user)

    # With an agent's token

    def workspace(self) -> Request[model.Workspace]:
        return Request("GET", f"{_API}/workspace", model.Workspace)

    def search_workspace(
        self,
        query: str,
        *,
        prefix: str = "",
        limit: int = 10,
        highlight: bool = False,
        mode: model.SearchMode | None = None,
        since: datetime | str | None = None,
        until: datetime | str | None = None,
    ) -> Request[Hits]:
        filters = {"prefix": prefix, "since": since, "until": until}
        params = {"q": query, "limit": limit, "highlight": highlight, "mode": mode, **filters}
        return Request("GET", f"{_API}/workspace/search", model.SearchResults, params, get_result=Hits)

    def run_memory_tool(self, command: Mapping[str, Any]) -> Request[model.ToolResult]:
        """Run one command of Anthropic's memory tool, as the model sent it."""
        return Request("POST", f"{_API}/workspace/tool", model.ToolResult, body=command)

    def run_mcp_tool(self, name: str, arguments: Mapping[str, Any]) -> Request[str]:
        """Call one tool at the server's stateless `/mcp`. A tool's error is raised as `Invalid`."""
        body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "arguments": arguments}}
        return Request("POST", "/mcp", dict[str, Any], body=body, is_idempotent=False, get_result=_get_tool_text)

    # Tokens

    def console_link(self) -> Request[str]:
        """Return a URL that signs one browser in to the console. It expires after two minutes."""
        route = f"{_API}/console_links"
        return Request(
            "POST", route, model.ConsoleLink, is_idempotent=False, get_result=lambda link: self._url + link.path
        )

    def tokens(self) -> PagedRequest[model.Token]:
        return _build_paged_request(f"{_API}/tokens", Listing[model.Token])

    def revoke_token(self, token_id: str, *, issued: bool = False) -> Request[list[str]]:
        """Revoke a token and, with `issued`, the tokens that it issued. Return their IDs."""
        route = f"{_API}/tokens/{_quote_id(token_id)}"
        return Request("DELETE", route, model.Revoked, {"issued": issued}, get_result=attrgetter("revoked"))


def _build_paged_request[Item](route: str, page_type: type[Listing[Item]], /, **query: object) -> PagedRequest[Item]:
    return PagedRequest(Request("GET", route, page_type, {"limit": _PAGE_SIZE} | query))


def _build_store_path(store_id: str, *segments: str) -> str:
    return "/".join([_API, "stores", _quote_id(store_id), *segments])


def _quote_id(id: str) -> str:
    """An empty ID, a dot segment or a slash would address another route."""
    if not id.strip(".") or "/" in id:
        raise NotFound(f"'{id}' is not an ID.")
    return quote(id, errors="backslashreplace")


def _encode_point(point: Point | None) -> int | str | None:
    return point.astimezone().isoformat() if isinstance(point, datetime) else point


def _get_only_store_id(name: str, page: Listing[model.StoreName]) -> str:
    ids = [store.id for store in page.data]
    if not ids:
        raise NotFound(f"No store is named '{name}'.")
    if len(ids) > 1:
        count = f"More than {len(ids)}" if page.has_more else len(ids)
        raise Invalid(f"{count} stores are named '{name}'. Use an ID: {', '.join(ids[:_MAX_QUOTED_IDS])}.")
    return ids[0]


def _get_tool_text(response: dict[str, Any]) -> str:
    if "error" in response:  # a JSON-RPC error, such as an unknown tool
        raise Invalid(response["error"]["message"])
    text = str(response["result"]["content"][0]["text"])
    if response["result"].get("isError"):
        raise Invalid(text)
    return text
