"""The SQLite database in `.memloft/`: the base snapshot, the remote snapshot, the feed cursor and the holds."""

import fcntl
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import apsw

from memloft.errors import Conflict, Invalid
from memloft.model import Change
from memloft.sync.local.ignore_rules import STATE_DIRECTORY
from memloft.sync.planner.snapshots import BaseFile, RemoteFile

# Entry N migrates format N to N + 1.
_MIGRATIONS = (
    """
    CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT) WITHOUT ROWID;
    CREATE TABLE base (path TEXT PRIMARY KEY, memory_id TEXT, sha256 TEXT, signature TEXT, erased INT) WITHOUT ROWID;
    CREATE TABLE base_texts (path TEXT PRIMARY KEY, text TEXT);
    CREATE TABLE stored (path TEXT PRIMARY KEY, memory_id TEXT, sha256 TEXT) WITHOUT ROWID;
    """,
    """
    ALTER TABLE base ADD COLUMN restored INT DEFAULT 0;
    ALTER TABLE base ADD COLUMN identity TEXT DEFAULT '';
    CREATE TABLE erasures (memory_id TEXT PRIMARY KEY, changed_at REAL, reverted INT) WITHOUT ROWID;
    CREATE TABLE holds (path TEXT PRIMARY KEY, identity TEXT, size INT) WITHOUT ROWID;
    -- Format 1 recorded a hold as an erased base, without a memory ID if the file was new.
    INSERT INTO holds (path, identity, size) SELECT path, 'unknown', -1 FROM base WHERE erased;
    DELETE FROM base WHERE erased AND memory_id = '';
    """,
)


class Erasure(NamedTuple):
    """`changed_at` is the time of the change that has the `erased` mark. `reverted`: a restore undid the erasure."""

    changed_at: float
    reverted: bool = False


class Hold(NamedTuple):
    """A file that may contain erased text, as of the last sync."""

    identity: str
    size: int


class SyncState:
    """Locks the directory until `close`. Changes are durable after `commit`; a crash loses only uncommitted ones."""

    def __init__(self, root: Path, *, dry_run: bool) -> None:
        self._dry_run = dry_run
        self._lock_descriptor: int | None = None
        self.erasure_count = 0  # increases whenever an erasure becomes known
        self.database_path = root / STATE_DIRECTORY / "state.db"
        if dry_run and not self.database_path.exists():
            self._db = apsw.Connection(":memory:")
        else:
            self._acquire_lock(root)
            self._db = apsw.Connection(str(self.database_path))
        try:
            self._load()
        except BaseException as error:
            self.close()
            if isinstance(error, apsw.Error):
                raise Invalid(f"{self.database_path}: {error}. Remove its directory to reset the sync state.") from None
            raise

    def _acquire_lock(self, root: Path) -> None:
        state_directory = self.database_path.parent
        root.mkdir(parents=True, exist_ok=True)
        state_directory.mkdir(0o700, exist_ok=True)
        if any(path.is_symlink() for path in (state_directory, *state_directory.iterdir())):
            raise Invalid(f"{state_directory} is or contains a symbolic link. Remove it.")
        self._lock_descriptor = os.open(state_directory, os.O_RDONLY)
        try:
            fcntl.flock(self._lock_descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(self._lock_descriptor)
            raise Conflict(f"{root} is already being synced by another process.") from None
        if not (state_directory / ".gitignore").exists():
            (state_directory / ".gitignore").write_text("*\n")

    def _load(self) -> None:
        db = self._db
        db.execute("PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY; BEGIN").fetchall()
        if (version := db.pragma("user_version")) > len(_MIGRATIONS):
            raise Invalid(f"{self.database_path} was written by a newer memloft. Upgrade memloft.")
        for new_version, migration in enumerate(_MIGRATIONS[version:], version + 1):
            db.execute(f"{migration} PRAGMA user_version = {new_version}")
        self.settings: dict[str, str] = dict(db.execute("SELECT * FROM settings"))
        self.base_files = {row[0]: BaseFile._make(row[1:]) for row in db.execute("SELECT * FROM base")}
        self.remote_files = {row[0]: RemoteFile._make(row[1:]) for row in db.execute("SELECT * FROM stored")}
        self.erasures = {row[0]: Erasure._make(row[1:]) for row in db.execute("SELECT * FROM erasures")}
        self.holds = {row[0]: Hold._make(row[1:]) for row in db.execute("SELECT * FROM holds")}
        if version == 1 and self.base_files:
            self.update_settings(synced_at=str(self.database_path.stat().st_mtime))

    def update_settings(self, **settings: str) -> None:
        if changed := [(name, value) for name, value in settings.items() if self.settings.get(name) != value]:
            self._db.executemany("REPLACE INTO settings VALUES (?, ?)", changed)
            self.settings.update(changed)

    def get_base_text(self, path: str) -> str | None:
        text: str | None = self._db.execute("SELECT text FROM base_texts WHERE path = ?", (path,)).get
        return text

    def get_base_size(self, path: str) -> int | None:
        size: int | None = self._db.execute("SELECT octet_length(text) FROM base_texts WHERE path = ?", (path,)).get
        return size

    def set_base(self, path: str, base: BaseFile, text: str | None = None) -> None:
        """If `text` is None, the stored base text is not changed."""
        self.base_files[path] = base
        self._db.execute("REPLACE INTO base VALUES (?, ?, ?, ?, ?, ?, ?)", (path, *base))
        if text is not None:
            self._db.execute("REPLACE INTO base_texts VALUES (?, ?)", (path, text))

    def delete_base(self, path: str) -> None:
        if self.base_files.pop(path, None):
            self._db.execute("DELETE FROM base WHERE path = ?; DELETE FROM base_texts WHERE path = ?", (path, path))

    def update_identities(self, identities: Mapping[str, str]) -> None:
        for path, identity in identities.items():
            if (base := self.base_files.get(path)) and base.identity != identity:
                self.set_base(path, base._replace(identity=identity))

    def record_erasures(self, changes: Iterable[Change], *, force: bool = False) -> None:
        """Record changes with the `erased` mark, and flag the bases that may predate them.

        Without `force`, the changes were read out of feed order, so a base whose memory is unchanged is left as it is.
        A flagged base retains its text as evidence until `drop_erased_bases`.
        """
        memory_ids = set()
        for change in changes:
            erasure, known_erasure = Erasure(change.created_at.timestamp()), self.erasures.get(change.memory_id)
            if force or not known_erasure or erasure.changed_at > known_erasure.changed_at:
                self._set_erasure(change.memory_id, erasure)
                memory_ids.add(change.memory_id)
        if not memory_ids:
            return
        self.erasure_count += 1
        live_ids = {memory.memory_id for memory in self.remote_files.values()}
        for path, base in list(self.base_files.items()):
            if base.memory_id in memory_ids and (base.memory_id not in live_ids or (force and not base.restored)):
                self.set_base(path, base._replace(erased=True))

    def revert_erasure(self, memory_id: str) -> None:
        self._set_erasure(memory_id, self.erasures.get(memory_id, Erasure(0))._replace(reverted=True))

    def _set_erasure(self, memory_id: str, erasure: Erasure) -> None:
        self.erasures[memory_id] = erasure
        self._db.execute("REPLACE INTO erasures VALUES (?, ?, ?)", (memory_id, *erasure))

    def drop_erased_bases(self, *, keep_hashes: Collection[str]) -> None:
        """Delete their text, and their hash unless the path is in `keep_hashes`: a hash can reveal a short secret."""
        for path, base in [(path, base) for path, base in self.base_files.items() if base.erased and base.sha256]:
            self.delete_base(path)
            self.set_base(path, base if path in keep_hashes else BaseFile(base.memory_id, "", erased=True))

    def set_holds(self, holds: Mapping[str, Hold]) -> None:
        self._update_table("holds", self.holds, holds)
        self.holds = dict(holds)

    def set_remote_files(self, remote_files: Mapping[str, RemoteFile]) -> None:
        self._update_table("stored", self.remote_files, remote_files)
        self.remote_files = dict(remote_files)

    def _update_table(
        self, table: str, old: Mapping[str, Hold | RemoteFile], new: Mapping[str, Hold | RemoteFile]
    ) -> None:
        self._db.executemany(f"DELETE FROM {table} WHERE path = ?", [(path,) for path in old.keys() - new.keys()])
        changed = [(path, *row) for path, row in new.items() if old.get(path) != row]
        self._db.executemany(f"REPLACE INTO {table} VALUES (?, ?, ?)", changed)

    def commit(self) -> None:
        if not self._dry_run:
            self._db.execute("COMMIT; BEGIN")

    @contextmanager
    def rollback_on_error(self) -> Iterator[None]:
        """If the block raises, discard the changes since the last `commit`."""
        self._check_exists()
        try:
            yield
        except apsw.Error as error:
            self._check_exists()
            raise Invalid(f"{self.database_path}: {error}.") from None
        except BaseException:
            self._roll_back()
            raise

    def _check_exists(self) -> None:
        if not (self._dry_run or self.database_path.exists()):
            raise Invalid(f"{self.database_path.parent} was removed, so the sync has stopped.")

    def _roll_back(self) -> None:
        if self._db.in_transaction:
            self._db.execute("ROLLBACK")
        self._load()

    def close(self) -> None:
        self._db.close()
        if self._lock_descriptor is not None:
            os.close(self._lock_descriptor)
