"""The persistent state of a synced directory, and its updates from the store's change feed."""
