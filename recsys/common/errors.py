"""Errors that the user can put right. The command line prints them without a traceback."""

import os
import sys
from collections.abc import Callable, Iterable
from difflib import get_close_matches
from importlib.util import find_spec
from typing import Any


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


def exit_code_of(command: Callable[[], Any]) -> int:
    """Run a command, and print an error that the user can put right without a traceback."""
    try:
        return int(command() or 0)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (RecsysError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
    except ModuleNotFoundError as error:
        if find_spec("torch"):
            raise
        print(
            f"error: this needs the full install of recsys, which has {error.name}.",
            file=sys.stderr,
        )
    except KeyboardInterrupt:
        return 130
    return 1
