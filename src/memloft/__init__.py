"""A self-hosted memory server for AI agents. `memloft.Client` is its Python client."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

lazy from memloft.client import Client
lazy from memloft.errors import Conflict, Forbidden, Invalid, MemloftError, NotFound, Unauthenticated, Unavailable
lazy from memloft.model import Append, Delete, Move, Put, Replace

if TYPE_CHECKING:
    from memloft.integrations.anthropic import AsyncMemoryTool as AsyncMemoryTool
    from memloft.integrations.anthropic import MemoryTool as MemoryTool

__version__ = "0.1.0"

__all__ = [
    "Append",
    "Client",
    "Conflict",
    "Delete",
    "Forbidden",
    "Invalid",
    "MemloftError",
    "Move",
    "NotFound",
    "Put",
    "Replace",
    "Unauthenticated",
    "Unavailable",
]


def __getattr__(name: str) -> Any:
    """The memory tools need the `anthropic` extra. As module globals, they would break `import *` without it."""
    if name in ("AsyncMemoryTool", "MemoryTool"):
        return getattr(import_module("memloft.integrations.anthropic"), name)
    raise AttributeError(f"module 'memloft' has no attribute '{name}'")
