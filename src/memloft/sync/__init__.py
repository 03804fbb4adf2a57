"""Import, export and two-way sync between a local directory and a store, on top of the client.

One round of `two_way` reads `local` and `remote`, compares them with the base in `state`, gets steps from `planner`,
drops those that `guards` hold, and passes the rest to `executor`. `watcher` repeats that on every change.
"""
