"""Anthropic's memory store API, on the same stores. Importing a module declares its routes."""

from memloft.server.api.anthropic import memories, stores, versions
from memloft.server.api.anthropic.conventions import api

__all__ = ["api", "memories", "stores", "versions"]
