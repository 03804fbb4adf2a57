"""The entry point of the `memloft` command. Imports dominate a short command's time, so it reduces their cost first."""

import atexit
import gc
import os
import sys

lazy from memloft.cli.main import main as run_command_line


def main() -> None:
    gc.set_threshold(200_000)  # importing allocates many objects and no garbage
    atexit.register(gc.freeze)
    sys.modules["httpx._main"] = None  # type: ignore[assignment]  # httpx's own command line, which imports Rich
    # Search multiplies small matrices, for which a BLAS thread pool only adds latency. numpy reads this on import.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    run_command_line()


if __name__ == "__main__":
    main()
