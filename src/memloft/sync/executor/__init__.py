"""Applies a plan to the directory and the store, or previews it for a dry run."""
