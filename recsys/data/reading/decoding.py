"""Turning a file's bytes into text."""

import codecs
import io
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO

import chardet

from recsys.common.errors import DataError
from recsys.data.reading.files import refuse_too_large
from recsys.data.reading.unpacking import open_bytes

logger = logging.getLogger(__name__)
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252", "gb18030", "cp932", "cp949"]


def encoding_of(path: Path, is_sample: bool = False) -> str:
    """Return the encoding that chardet finds in a file, or in its first 256 MB for a sample."""
    with open_bytes(path) as file:
        blocks = islice(iter(partial(file.read, 2**16), b""), 2**12 if is_sample else None)
        # Plain lines say nothing of the encoding, and would drown the few that do.
        lines = (line for block in blocks if not block.isascii() for line in block.splitlines(True))
        telling = b"".join(islice((line for line in lines if not line.isascii()), 1000))
    found = chardet.detect(telling, include_encodings=ENCODINGS)["encoding"]
    if found is None:
        raise DataError(f"{path} is not text, or not in a usual encoding. Declare its `encoding`.")
    name = codecs.lookup(found).name
    if not name.startswith("utf") and not is_sample:
        logger.info("Reading %s as %s. If that is wrong, declare its `encoding`.", path.name, name)
    return name


@contextmanager
def open_text(path: Path, encoding: str = "utf-8") -> Iterator[IO[str]]:
    """Open a file as text in which every line ends in a line feed."""
    with open_bytes(path) as file:
        try:
            yield io.TextIOWrapper(file, encoding)
        except UnicodeError as error:
            raise DataError(
                f"{path} is not all {encoding} text ({error}). "
                "Declare its encoding, as in `{path: ..., encoding: cp1252}`."
            ) from None


def text_blocks(path: Path, encoding: str) -> Iterator[str]:
    """Yield a file's text in blocks of whole lines, without byte order marks."""
    size = 0
    with open_text(path, encoding) as file:
        while block := file.read(2**20) + file.readline():
            refuse_too_large(path, size := size + len(block))
            yield block.replace("\ufeff", "")
