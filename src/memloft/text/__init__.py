"""Pure functions on text: paths, limits, diffs, deltas and merges."""
