"""Reporting an erasure that fails after some of its transactions have committed."""

import logging
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from memloft.errors import MemloftError, Unavailable
from memloft.model import Destroyed

log = logging.getLogger("memloft")


class Progress:
    def __init__(self) -> None:
        self.has_committed = False
        self.erased_count = 0

    def record_commit(self, target_count: int) -> None:
        """Record a committed transaction that completed `target_count` targets."""
        self.has_committed = True
        self.erased_count += target_count


def describe_failure(error: Exception) -> str:
    """A noun phrase. The error's own message describes one transaction, and may claim that nothing was written."""
    if not isinstance(error, Unavailable):
        return "an internal error"
    return "a full disk" if error.code == "disk_full" else "a disk or database error"


@contextmanager
def track_progress(targets: list[Destroyed]) -> Iterator[Progress]:
    """Re-raise a failure after the first commit with `erased_count` and `pending_count`, keeping its `code`."""
    progress = Progress()
    try:
        yield progress
    except Exception as error:
        if not progress.has_committed:
            raise
        if not isinstance(error, MemloftError):  # its message may quote the text, so only the stack is logged
            log.error(
                "An erasure failed: %s\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__))
            )
        erased_count = min(progress.erased_count, len(targets))
        error_class, code = (Unavailable, error.code) if isinstance(error, Unavailable) else (MemloftError, None)
        raise error_class(
            f"The erasure is incomplete: {describe_failure(error)} stopped it after {erased_count:,} of "
            f"{len(targets):,} targets. Those stay erased. Repeat the erasure, from a new preview, to finish it.",
            code=code,
            erased_count=erased_count,
            pending_count=len(targets) - erased_count,
        ) from error
