"""Reading versions."""

from collections.abc import Mapping

from msgspec import Struct

from memloft.core.auth.authentication import Caller
from memloft.core.auth.authorization import Permission
from memloft.core.queries import Page, PageRequest, Where, fetch_page
from memloft.core.storage import deltas, stores
from memloft.core.storage.stores import Store
from memloft.db import Transaction
from memloft.errors import NotFound
from memloft.model import Operation

ID_PREFIX = "memver_"


class Version(Struct, gc=False):
    """A version joined with its commit. A field is None if it does not apply, or was redacted or erased.

    The version is current from `seq` until the commit `superseded`. `last_of_commit` is a version's ID.
    """

    id: str
    seq: int
    superseded: int | None
    memory_id: str
    operation: Operation
    path: str | None
    old_path: str | None
    sha256: str | None
    size: int | None
    metadata: str | None
    redacted_at: int | None
    redacted_by: str | None
    erased_at: int | None
    created_at: int
    last_of_commit: str
    actor_id: str
    actor_name: str
    run: str | None
    message: str | None

    @property
    def has_content(self) -> bool:
        return self.size is not None and self.redacted_at is None


_COLUMNS = """
    v.id, v.seq, v.superseded, v.memory_id, v.operation, CASE WHEN v.path_redacted_at IS NULL THEN v.path END,
    v.old_path, v.sha256, v.size, v.metadata, v.redacted_at, v.redacted_by, v.erased_at,
    c.created_at, c.last_version, c.actor_id, c.actor_name, c.run, c.message
"""
# SQLite joins the tables of a CROSS JOIN in the order given.
SELECT = f"SELECT {_COLUMNS} FROM versions v CROSS JOIN commits c WHERE c.store = v.store AND c.seq = v.seq"
SELECT_BY_COMMIT = f"""
    SELECT {_COLUMNS} FROM commits c CROSS JOIN versions v
    WHERE v.store = c.store AND v.id BETWEEN c.first_version AND c.last_version
"""


def get_version_with_content(
    tx: Transaction, caller: Caller, store_id: str, version_id: str
) -> tuple[Version, str | None]:
    tx.snapshot()
    store = stores.get_store(tx, caller, store_id, Permission.READ_HISTORY)
    version = get_version(tx, store, version_id)
    return version, read_content(tx, store, version)


def list_store_versions(
    tx: Transaction, caller: Caller, store_id: str, request: PageRequest, *, memory_id: str | None
) -> Page[Version]:
    store = stores.get_store(tx, caller, store_id, Permission.READ_HISTORY)
    return list_versions(tx, store, request, memory_id=memory_id)


# The functions below take a `Store`, which the calling code obtained with the permission to read its history.


def get_version(tx: Transaction, store: Store, version_id: str) -> Version:
    row = tx.fetch_one(f"{SELECT} AND v.store = ? AND v.id = ?", (store.key, version_id))
    if row is None:
        raise NotFound.for_id("Version", version_id)
    return Version(*row)


def read_content(tx: Transaction, store: Store, version: Version) -> str | None:
    return deltas.read_text(tx, store.key, version.memory_id, version.id) if version.has_content else None


def read_before_and_after(tx: Transaction, store: Store, version: Version) -> tuple[str, str] | None:
    """The memory's text before and after `version`, empty where it did not exist. None if either was destroyed."""

    def read_text(side: Version) -> str | None:
        return "" if side.operation == "deleted" else read_content(tx, store, side)

    before, after = "", read_text(version)
    if version.operation != "created":
        for previous in list_versions(tx, store, PageRequest(1, version.id), memory_id=version.memory_id).items:
            if (text := read_text(previous)) is None:
                return None
            before = text
    return None if after is None else (before, after)


def list_versions(
    tx: Transaction, store: Store, request: PageRequest, *, memory_id: str | None = None
) -> Page[Version]:
    """Newest first."""
    where = Where("v.store = ?", store.key)
    where.add_optional("v.memory_id = ?", memory_id)
    return fetch_page(tx, Version, f"{SELECT} AND {where.sql}", where.args, request, "v.id")


def load_histories(tx: Transaction, store: Store, first_version_ids: Mapping[str, str]) -> dict[str, list[Version]]:
    """For each memory ID, its versions, oldest first, starting with the one before the given version ID."""
    rows = tx.fetch_batch(
        f"""
        {SELECT} AND v.store = ?1 AND v.memory_id = ?2 AND v.id >= coalesce(
            (SELECT max(id) FROM versions WHERE store = ?1 AND memory_id = ?2 AND id < ?3), '')
        """,
        [(store.key, memory_id, version_id) for memory_id, version_id in first_version_ids.items()],
    )
    histories: dict[str, list[Version]] = {}
    for row in sorted(rows):
        version = Version(*row)
        histories.setdefault(version.memory_id, []).append(version)
    return histories


def find_memory_ids_by_past_path(tx: Transaction, store: Store, path: str) -> list[str]:
    """The memories that are at `path` or ever were."""
    rows = tx.fetch_all(
        """
        SELECT id FROM memories WHERE store = ?1 AND path = ?2
        UNION SELECT memory_id FROM versions WHERE store = ?1 AND path = ?2 AND superseded IS NOT NULL
        """,
        (store.key, path),
    )
    return [id for (id,) in rows]
