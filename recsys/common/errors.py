"""Errors that the user can put right. The command line prints them without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class RecsysError(Exception):
    """Its message names the cause and, where there is one, the fix."""


class ConfigError(RecsysError):
    """A param is misspelt, impossible, or does not suit the data."""


class DataError(RecsysError):
    """An input cannot be read as it was declared."""


class NoFiles(DataError):
    """A declared path matches no file."""


class TrainingError(RecsysError):
    """Training diverged or collapsed."""


class StorageError(RecsysError):
    """A stored folder is missing, damaged or from a newer version."""


class QueryError(RecsysError):
    """A request for recommendations cannot be answered as it stands."""


class UnknownItem(QueryError):
    """The release has no such item."""


class IndexUnavailable(RecsysError):
    """An index on another machine failed, or did not answer in time."""


def suggest(wrong: object, choices: Iterable[str]) -> str:
    """Name the nearest valid choice, then all of them."""
    options = list(choices)
    nearest = get_close_matches(str(wrong), options, n=1, cutoff=0)
    return f"Did you mean '{nearest[0]}'? Choose from: {', '.join(options)}." if nearest else ""
