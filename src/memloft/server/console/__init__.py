"""The web console: server-rendered pages on the same core as the APIs. Importing a module registers its routes."""

from memloft.server.console import agents, auth, browsing, editing, erasure, history, stores, tokens
from memloft.server.console.routing import ROUTES, render_error_page

__all__ = [
    "ROUTES",
    "agents",
    "auth",
    "browsing",
    "editing",
    "erasure",
    "history",
    "render_error_page",
    "stores",
    "tokens",
]
