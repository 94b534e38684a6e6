"""Ids and tags as text: what spreadsheets do to them, and how to keep them from doing more."""

import json
import re
import unicodedata

MAX_ID_LENGTH = 512
WHOLE_NUMBER = r"(-?\d+)(?:\.0+|,0)"
"""An integer id that passed through a float."""
FORMULA = r"'*[=+@\t\r]|'+-|-$|-\d*\D"
"""The start of a cell that a spreadsheet would run, or of one that looks escaped already."""


def clean_label(text: str) -> str:
    """Return an id as the table reader would have read it.

    >>> [clean_label(text) for text in (" 17850.0", "007", "1.50")]
    ['17850', '007', '1.50']
    """
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).replace("\xa0", " ")
    text = text.strip()
    number = text.endswith("0") and re.fullmatch(WHOLE_NUMBER, text)
    return number[1] if number else text


def spreadsheet_safe(text: str) -> str:
    """Put an apostrophe before what would run as a formula. The table reader takes it off again.

    >>> [spreadsheet_safe(text) for text in ("=1+1", "-12", "'@a")]
    ["'=1+1", '-12', "''@a"]
    """
    return f"'{text}" if re.match(FORMULA, text) else text


def split_tags(cell: str, separator: str | None = None) -> list[str]:
    """Return the tags in a cell, which may be a JSON or Python list.

    >>> split_tags("Action|Sci-Fi"), split_tags('["a, b", 7]'), split_tags("['x', 'y']")
    (['Action', 'Sci-Fi'], ['a, b', '7'], ['x', 'y'])
    """
    if cell.startswith("[") and cell.endswith("]"):
        try:
            return [str(tag) for tag in json.loads(cell)]
        except ValueError:
            cell = re.sub(r"""['"]""", "", cell[1:-1])
    tags = cell.split(separator) if separator else re.split("[|,;，、；]", cell)
    return [tag.strip() for tag in tags if tag.strip()]
