"""Identities, templates, the agents that they form, and their mounts."""
