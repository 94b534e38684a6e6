"""Where a declaration's files are: the project, a simulation, or a public set's folder."""

import logging
import os
import shutil
import urllib.request
from pathlib import Path
from tempfile import TemporaryDirectory

from recsys.common.digests import file_digest
from recsys.common.errors import DataError
from recsys.data.presets.converters import CONVERTERS
from recsys.data.presets.demo import write_marketplace
from recsys.data.reading.declaration import DataConfig, Download

logger = logging.getLogger(__name__)
SIMULATED = Path("artifacts/simulated")
CONVERTED = Path("artifacts/converted")


def locate(config: DataConfig, project: Path) -> Path:
    """The folder to which the tables' paths are relative, made or fetched if need be."""
    if config.simulate is not None:
        folder = project / SIMULATED / str(config.simulate)
        write_marketplace(folder, config.simulate)
        return folder
    if config.folder is None:
        return project
    if found := shelved(config, project):
        logger.info("Reading %s", found)
        if config.convert:
            CONVERTERS[config.convert](found, project / CONVERTED / config.folder)
            return project / CONVERTED / config.folder
        return found
    if config.download is None:
        files = ", ".join(table.path for table in config.tables)
        files = "its publisher's files" if config.convert else files
        raise DataError(
            f"The data set '{config.folder}' was not found, and has no official download. "
            f"Set RECSYS_DATA_DIR to a folder whose '{config.folder}' holds {files}."
        )
    return download(config.download, _downloads() / config.folder)


def shelved(config: DataConfig, project: Path) -> Path | None:
    """Return a preset's folder, if it is on this machine. It may end in `-partial`."""
    shelf = project / os.environ.get("RECSYS_DATA_DIR", _downloads())
    name = str(config.folder)
    folders = (shelf / name, shelf / f"{name}-partial", _downloads() / name)
    return next((folder for folder in folders if folder.is_dir()), None)


def _downloads() -> Path:
    return Path.home() / ".cache" / "recsys"


def download(source: Download, folder: Path) -> Path:
    """Fetch a publisher's archive, check it, and unpack it as `folder`."""
    logger.info("Downloading %s. Its publisher's licence applies.", source.url)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder.parent) as scratch:
        archive = Path(scratch, Path(source.url).name)
        try:
            with (
                urllib.request.urlopen(source.url, timeout=30) as reply,
                archive.open("wb") as file,
            ):
                shutil.copyfileobj(reply, file)
        except OSError as error:
            raise DataError(
                f"Cannot download {source.url}: {error}. Unpack it yourself, and set "
                f"RECSYS_DATA_DIR to the folder that holds '{folder.name}'."
            ) from None
        if (digest := file_digest(archive)) != source.sha256:
            raise DataError(f"{source.url} has the checksum {digest}, not {source.sha256}.")
        shutil.unpack_archive(archive, scratch)
        Path(scratch, source.folder).rename(folder)
    return folder
