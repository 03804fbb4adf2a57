"""memloft's own API. Importing a module declares its routes."""

from memloft.server.api.native import agents, files, grep, history, memory_tool, search, stores, tokens
from memloft.server.api.native.conventions import api

__all__ = ["agents", "api", "files", "grep", "history", "memory_tool", "search", "stores", "tokens"]
