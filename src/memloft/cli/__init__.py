"""The `memloft` command line. Slow imports are lazy, so that a command loads only what it uses."""
