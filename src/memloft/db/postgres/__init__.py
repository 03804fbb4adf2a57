"""The PostgreSQL driver."""

from memloft.db.postgres.database import Postgres

__all__ = ["Postgres"]
