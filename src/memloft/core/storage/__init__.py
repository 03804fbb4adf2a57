"""Stores and their memories: reading any state, and the one path by which they change."""
