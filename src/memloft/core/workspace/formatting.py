"""Formatting of the text that a model reads."""


def format_numbered_line(line_number: int, line: str) -> str:
    return f"{line_number:6}\t" + line.removesuffix("\n").removesuffix("\r")


def format_size(size: int) -> str:
    for unit, unit_size in (("G", 2**30), ("M", 2**20), ("K", 2**10)):
        if size >= unit_size:
            return f"{size / unit_size:.1f}".removesuffix(".0") + unit
    return f"{size}B"


def truncate_text(text: str, max_chars: int, hint: str) -> str:
    """Truncate at a line end if possible, and append `hint`, which tells the model how to read the rest."""
    if len(text) <= max_chars:
        return text
    end = text.rfind("\n", max_chars // 2, max_chars) + 1 or max_chars
    return f"{text[:end].rstrip()}\n[Cut from {len(text):,} characters. {hint}]"
