"""Qoder's Forward memory store API. Importing a module declares its routes."""

from memloft.server.api.forward import identities, memories, mounts, stores, templates, tokens, versions
from memloft.server.api.forward.conventions import api

__all__ = ["api", "identities", "memories", "mounts", "stores", "templates", "tokens", "versions"]
