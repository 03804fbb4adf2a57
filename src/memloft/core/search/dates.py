"""Dates in a query and at the top of a memory, so that "in June 2027" prefers what was written then."""

import re
from calendar import monthrange
from contextlib import suppress
from datetime import date
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from memloft.core.search.arrays import Floats

_MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905
_MONTH = "|".join(f"{month[:3]}(?:{month[3:]})?" for month in _MONTHS)
_DAY, _YEAR = r"[0-3]?\d", r"(?:19|20)\d\d"
# Each pattern has the groups y, m and d. Numbers with slashes are left out: their order is ambiguous.
_PATTERNS = [
    re.compile(pattern)
    for pattern in (
        rf"(?<!\d)(?P<y>{_YEAR})[-/年](?P<m>[01]?\d)(?:[-/月](?P<d>{_DAY}))?(?!\d)",
        rf"(?<![^\W_])(?P<y>{_YEAR})(?P<m>[01]\d)(?P<d>[0-3]\d)(?![^\W_])",
        rf"(?<![\d.])(?P<d>{_DAY})\.(?P<m>[01]?\d)\.(?P<y>{_YEAR})(?!\d)",
        rf"\b(?P<d>{_DAY})(?:st|nd|rd|th)? (?:of )?(?P<m>{_MONTH})\b(?:,? ?(?P<y>{_YEAR}))?",
        rf"\b(?P<m>{_MONTH})\.? (?P<d>{_DAY})(?:st|nd|rd|th)?\b(?:,? ?(?P<y>{_YEAR}))?",
        rf"\b(?P<m>{_MONTH}),? (?P<y>{_YEAR})\b(?P<d>)",
        rf"\b(?i:in|of|during|early|late|last|since) (?P<m>{_MONTH})\b(?P<y>)(?P<d>)",
    )
]
_HAS_YEAR = re.compile(_YEAR)
_REPORTING_DELAY_DAYS = 7  # an event is often noted some days after it
_UNIX_EPOCH = date(1970, 1, 1).toordinal()


class DateMention(NamedTuple):
    year: int | None
    month: int
    day: int | None

    def list_iso_spellings(self) -> list[str]:
        """The day in the extended and the basic format, in every recent year if none is mentioned."""
        years = [self.year] if self.year else range(2000, 2100)
        return [f"{year}{dash}{self.month:02}{dash}{self.day:02}" for year in years for dash in ("-", "") if self.day]


def find_date(text: str) -> DateMention | None:
    for pattern in _PATTERNS:
        if match := pattern.search(text):
            month = int(match["m"]) if match["m"].isdigit() else [m[:3] for m in _MONTHS].index(match["m"][:3]) + 1
            mention = DateMention(int(match["y"] or 0) or None, month, int(match["d"] or 0) or None)
            with suppress(ValueError):
                date(mention.year or 2000, month, mention.day or 1)
                return mention
    return None


def find_memory_day(path: str, first_line: str, updated_at: int) -> int:
    """The ordinal of the date in its path or first line, or else of its last update."""
    text = f"{path} {first_line}"
    if _HAS_YEAR.search(text) and (mention := find_date(text)) and mention.year:
        return date(mention.year, mention.month, mention.day or 1).toordinal()
    return _UNIX_EPOCH + updated_at // 86_400_000_000


def score_days(mention: DateMention, days: NDArray[np.int32]) -> Floats:
    """1 for a day within the mentioned day or month, falling to 0 over the following week."""
    scores = np.zeros(len(days), np.float32)
    if not len(days):
        return scores
    first_year, last_year = (date.fromordinal(int(day)).year for day in (days.min(), days.max()))
    for year in [mention.year] if mention.year else range(first_year, last_year + 1):
        month_days = monthrange(year, mention.month)[1]
        start = date(year, mention.month, min(mention.day or 1, month_days)).toordinal()
        end = start if mention.day else start + month_days - 1
        closeness = np.clip(1 - (days - end) / (_REPORTING_DELAY_DAYS + 1), 0, 1) * (days >= start)
        np.maximum(scores, closeness, out=scores, casting="unsafe")
    return scores
