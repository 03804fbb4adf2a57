"""Adapters for agent frameworks. They use only the client."""
