"""The SQLite driver."""

from memloft.db.sqlite.database import SQLite

__all__ = ["SQLite"]
