"""Ids and tags as text: what spreadsheets do to them, and how to keep them from doing more."""

import ast
import json
import re
import unicodedata
from contextlib import suppress
from datetime import date
from numbers import Real
from typing import Annotated

from pydantic import BeforeValidator, Field

MAX_ID_LENGTH = 512
NAME_FIELDS = ("name", "title", "label", "tag", "value", "description")
"""The fields by which an object in a list of tags is known."""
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
    """Return the tags in a cell, which may be a JSON, Python or PostgreSQL list.

    Lists within the list are flattened. An object stands for its name, and gives no tag without.

    >>> split_tags("Action|Sci-Fi"), split_tags('["a, b", 7]'), split_tags("['x' 'y']")
    (['Action', 'Sci-Fi'], ['a, b', '7'], ['x', 'y'])
    >>> split_tags("[{'id': 18, 'name': 'Drama'}, ['War', None]]"), split_tags('{a,"b c"}')
    (['Drama', 'War'], ['a', 'b c'])
    """
    if cell[:1] + cell[-1:] in ("[]", "{}"):
        # NumPy prints no commas, and Python would join its strings into one.
        python = re.sub(r"""(?<=[^\s,:\[]['"])\s+(?=['"])""", ", ", cell)
        for parse, text in ((json.loads, cell), (ast.literal_eval, python)):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                if isinstance(parsed := parse(text), list | dict):
                    return _tags_in(parsed)
        cell = re.sub(r"""['"]""", "", cell[1:-1])
    tags = cell.split(separator) if separator else re.split("[|,;，、；]", cell)
    return [tag.strip() for tag in tags if tag.strip()]


def _tags_in(value: object) -> list[str]:
    if isinstance(value, dict):
        fields = {str(key).lower(): field for key, field in value.items()}
        return _tags_in(next((fields[key] for key in NAME_FIELDS if key in fields), None))
    if isinstance(value, list | tuple):
        return [tag for element in value for tag in _tags_in(element)]
    return [] if value is None else [str(value)]


Label = Annotated[
    str,
    Field(max_length=MAX_ID_LENGTH),
    BeforeValidator(lambda v: clean_label(str(v)) if isinstance(v, str | Real | date) else v),
]
"""An id or a value in a request, which may also come as a number or a date."""
Labels = Annotated[list[Label], Field(fail_fast=True)]
