"""Timestamps, in microseconds since the Unix epoch, and IDs that sort by them."""

import random
import secrets
import time
from datetime import UTC, datetime, timedelta

SECOND = 1_000_000
DAY = 86_400 * SECOND

_TIMESTAMP_DIGITS = 13
_last_timestamp_us = 0


def get_time_us() -> int:
    return time.time_ns() // 1000


def to_microseconds(moment: datetime) -> int:
    return (moment - datetime.fromtimestamp(0, UTC)) // timedelta(microseconds=1)


def next_timestamp_us() -> int:
    """The current time, made strictly increasing within this process."""
    global _last_timestamp_us
    _last_timestamp_us = max(get_time_us(), _last_timestamp_us + 1)
    return _last_timestamp_us


def generate_id(prefix: str, timestamp_us: int, digits: int = 20) -> str:
    """The timestamp in hexadecimal, then random digits. They only prevent collisions: an ID is not a secret."""
    random_bits = 4 * (digits - _TIMESTAMP_DIGITS)
    return prefix + (timestamp_us << random_bits | random.getrandbits(random_bits)).to_bytes(digits // 2).hex()


def get_id_bound(prefix: str, timestamp_us: int) -> str:
    """A string that sorts above every ID generated before `timestamp_us`, and below all others."""
    return f"{prefix}{min(max(timestamp_us, 0), 16**_TIMESTAMP_DIGITS - 1):013x}"


def get_id_timestamp(id: str) -> int:
    return int(id.partition("_")[2][:_TIMESTAMP_DIGITS], 16)


def generate_secret(prefix: str) -> str:
    return prefix + secrets.token_hex(24)
