"""Signal dispositions that child processes inherit."""

import signal
from contextlib import contextmanager


@contextmanager
def reset_signal(signal_number):
    """Children that start in the block get the default disposition, even if pytest runs under nohup."""
    previous_handler = signal.signal(signal_number, signal.SIG_DFL)
    try:
        yield
    finally:
        signal.signal(signal_number, previous_handler)
