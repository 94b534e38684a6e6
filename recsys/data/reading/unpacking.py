"""A file's bytes with any compression undone, and the format that they are in."""

import gzip
import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

import pyarrow as pa

from recsys.common.errors import DataError
from recsys.data.reading.declaration import Format
from recsys.data.reading.files import refuse_too_large
from recsys.data.reading.tfrecord import starts_with_record

_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"PK\x03\x04": "zip"}
_OTHER_ARCHIVES = {
    "tar": rb"(?s).{257}ustar[\0 ]",
    "bzip2": rb"BZh\d1AY&SY",
    "xz": rb"\xfd7zXZ",
    "7z": rb"7z\xbc\xaf",
    "RAR": rb"Rar!\x1a",
    "LZ4": rb"\x04\x22\x4d\x18",
    "nested": rb"\x1f\x8b|\x28\xb5\x2f\xfd",
}
_OTHER_FORMATS = {
    "an Avro file": rb"Obj\x01",
    "an ORC file": rb"ORC[\0-\x1f]",
    "an Arrow or Feather file": rb"ARROW1|FEA1",
    "a SQLite database": rb"SQLite format 3",
    "a pickle": rb"\x80[\2-\5]",
}
_ENDINGS: dict[Format, str] = {
    "parquet": "parquet|pq",
    "json": "json|jsonl|ndjson",
    "tfrecord": "tfrecords?",
    "xlsx": "xlsx|xlsm",
}


def compression_of(path: Path) -> str:
    """Return `gzip`, `zstd`, `zip` or `none`, by the file's first bytes."""
    with path.open("rb") as file:
        start = file.read(4)
    found = next((name for magic, name in _COMPRESSIONS.items() if start.startswith(magic)), "none")
    if found == "zip":
        with zipfile.ZipFile(path) as archive:
            # A workbook is a zip too, which its own reader opens.
            if {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):
                return "none"
    return found


@contextmanager
def open_bytes(path: Path) -> Iterator[io.BufferedReader]:
    """Open a file, or the one file that is compressed in it."""
    with ExitStack() as stack:
        stream: Any = stack.enter_context(path.open("rb"))
        match compression_of(path):
            case "gzip":
                stream = stack.enter_context(gzip.open(stream))
            case "zstd":
                stream = pa.CompressedInputStream(stream, "zstd")
            case "zip":
                archive = stack.enter_context(zipfile.ZipFile(stream))
                stream = archive.open(_only_member(path, archive))
        yield stack.enter_context(io.BufferedReader(stream, 2**18))


def format_of(path: Path) -> Format:
    """Tell a file's format by its first bytes, or else by its name. Refuse what is no table."""
    with open_bytes(path) as file:
        start = file.read(512)
    if start.startswith(b"PAR1"):
        return "parquet"
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return "xlsx"
    if starts_with_record(start):
        return "tfrecord"
    for name, magic in _OTHER_ARCHIVES.items():
        if re.match(magic, start):
            raise DataError(f"{path} is a {name} archive. Unpack it; gzip, zstd and zip are read.")
    for name, magic in _OTHER_FORMATS.items():
        if re.match(magic, start):
            raise DataError(f"{path} is {name}, which is not read. Save it as Parquet or CSV.")
    if re.match(rb"""(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*["']""", start):
        return "json"
    for format_, ending in _ENDINGS.items():
        if start and re.search(
            rf"\.({ending})(-\d+-of-\d+)?(\.gz|\.zst|\.zip)?$", path.name.lower()
        ):
            return format_
    return "csv"


def _only_member(path: Path, archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    members = [
        member
        for member in archive.infolist()
        if not member.is_dir()
        and not any(part[0] in "._" for part in PurePosixPath(member.filename).parts)
    ]
    if len(members) != 1:
        names = ", ".join(member.filename for member in members[:10])
        raise DataError(f"{path} holds {len(members)} files ({names}). Unpack it, and name one.")
    if members[0].flag_bits & 1:
        raise DataError(f"{path} is locked with a password. Unpack it first.")
    refuse_too_large(path, members[0].file_size)
    return members[0]
