"""An agent's view of its stores: the default store at the root, and each mount, read-only, under `shared/`."""
