"""One memory's state in a commit that is being staged."""

from collections.abc import Callable
from dataclasses import dataclass
from hashlib import sha256

from memloft.core.storage.memories import Memory
from memloft.errors import PreconditionFailed


@dataclass(slots=True, eq=False)
class StagedMemory:
    """`before` is the stored row, if there is one. `path` is None once the memory is deleted.

    An `id` without `before` undeletes that memory. `operation_index` is the operation that last set `path`.
    `new_content` is None until it is written, and is a UTF-8 buffer while it is being edited in place. If `before` was
    read without its content, `fetch_row` reads it again when `content` needs it.
    """

    before: Memory | None
    id: str | None
    path: str | None
    new_content: str | bytearray | None
    metadata: str
    fetch_row: Callable[[str], Memory] | None = None
    operation_index: int = 0

    @property
    def content(self) -> str:
        if (content := self.new_content) is None:
            assert self.before, "a new memory has new_content"
            if self.fetch_row and not self.before.has_content:
                self.before = self.fetch_row(self.before.id)
            return self.before.content
        if isinstance(content, bytearray):
            content = self.new_content = content.decode()
        return content

    @property
    def is_changed(self) -> bool:
        if (before := self.before) is None:
            return self.path is not None
        if self.path != before.path or self.metadata != before.metadata:
            return True
        if self.new_content is None:
            return False
        return self.content != before.content if before.has_content else self._compute_hash() != before.sha256

    def require_hash(self, expected: str | None) -> None:
        if expected is not None and expected != self._compute_hash():
            raise PreconditionFailed(f"'{self.path}' has changed: its content does not have the expected hash.")

    def _compute_hash(self) -> str:
        if (content := self.new_content) is None:
            assert self.before, "a new memory has new_content"
            return self.before.sha256
        return sha256(content.encode() if isinstance(content, str) else content).hexdigest()
