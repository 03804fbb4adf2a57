"""Which statements get one generic plan, and which are planned again for their arguments."""

import re
from functools import lru_cache

# A generic plan must serve a table of any size. For a table that seems tiny, or a range that seems narrow, the planner
# would scan and sort all rows. The penalty cost that prevents this would trigger JIT compilation.
GENERIC_PLAN_SETTINGS = {
    "plan_cache_mode": "force_generic_plan",
    "enable_seqscan": "off",
    "enable_bitmapscan": "off",
    "jit": "off",
}
CUSTOM_PLAN_SETTINGS = {"plan_cache_mode": "force_custom_plan", "enable_seqscan": "on", "enable_bitmapscan": "on"}

# PostgreSQL replans only after ANALYZE, and a table can grow a thousandfold before that.
MAX_PLAN_AGE_SECONDS = 1

_SCAN_KEYWORDS = re.compile(r"\s(?:[<>]=?|BETWEEN|ORDER BY|LIMIT|RECURSIVE)\s")


@lru_cache(maxsize=512)
def needs_custom_plan(sql: str) -> bool:
    """Except in a lookup by key, the best index depends on the arguments, such as whether an account is a small one.

    Ranges of one store's memories are exempt: they are frequent, and each has exactly one suitable index.
    """
    is_memory_range = "FROM memories WHERE store =" in " ".join(sql.split()) and "JOIN" not in sql
    return not is_memory_range and bool(_SCAN_KEYWORDS.search(sql))


def build_settings_sql(settings: dict[str, str], *, is_local: bool) -> str:
    """Local settings end with the transaction."""
    return "SELECT " + ", ".join(f"set_config('{name}', '{value}', {is_local})" for name, value in settings.items())
