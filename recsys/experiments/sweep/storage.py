"""Where a study is kept: a journal file that survives `kill -9`, or a PostgreSQL database."""

import os
import re
from pathlib import Path
from typing import Any

from filelock import FileLock
from optuna.storages import BaseStorage, JournalStorage, RDBStorage
from optuna.storages.journal import JournalFileBackend
from sqlalchemy import create_engine, make_url, text
from sqlalchemy.exc import ArgumentError, DBAPIError

from recsys.common.errors import ConfigError, StorageError


class JournalLock:
    """The system frees this lock when its holder dies, and the next holder mends the journal."""

    def __init__(self, journal: Path) -> None:
        self._journal, self._lock = journal, FileLock(journal.with_suffix(".lock"))

    def acquire(self) -> bool:
        self._lock.acquire()
        with self._journal.open("r+b") as file:
            # A torn last line would corrupt the record that follows it.
            file.seek(max(file.seek(0, os.SEEK_END) - 1, 0))
            if file.read(1) not in (b"", b"\n"):
                file.truncate(self._journal.read_bytes().rfind(b"\n") + 1)
        return True

    def release(self) -> None:
        self._lock.release()


def open_storage(url: str | None, journal: Path) -> BaseStorage:
    """Open the database at `url`, or with none the journal file."""
    if url is None:
        journal.parent.mkdir(parents=True, exist_ok=True)
        lock: Any = JournalLock(journal)
        return JournalStorage(JournalFileBackend(str(journal), lock))
    # No message may hold the URL, which may hold a password.
    try:
        if not re.match(r"postgres(ql)?(\+\w+)?://", url):
            raise ArgumentError
        address = make_url(url).set(drivername="postgresql+psycopg")
    except ArgumentError, ValueError:
        raise ConfigError(
            "--storage takes a URL such as postgresql://user@host/database."
        ) from None
    options: dict[str, Any] = {"pool_pre_ping": True, "connect_args": {"connect_timeout": 10}}
    engine = create_engine(address, **options)
    try:
        with engine.begin() as connection:
            # Machines that start together would each create Optuna's tables.
            connection.execute(text("SELECT pg_advisory_xact_lock(hashtext('recsys'))"))
            return RDBStorage(address.render_as_string(hide_password=False), options)
    except DBAPIError as error:
        # A stray @ in a password puts the rest of it in the host's name.
        cause = "check the URL" if url.count("@") > 1 else str(error.orig).splitlines()[0]
        raise StorageError(f"Cannot open the study's database: {cause}") from None
    finally:
        engine.dispose()
