"""Pure functions that decide what a sync does, from three snapshots: base, local and remote."""
