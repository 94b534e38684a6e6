"""`recsys serve`."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

import uvicorn

from recsys.common.errors import ConfigError
from recsys.serving.access import refuse_open_door


def serve(
    host: str,
    port: int,
    workers: int,
    release: Path,
    challenger: str | None,
    share: float | None,
    log: Path | None,
    behind_proxy: bool,
) -> None:
    # A request is too little work to share between threads. NumPy reads this when it is imported.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    from recsys.releases.manifest import runs_onnx, verify
    from recsys.releases.store import Store, find_release

    refuse_open_door(host, behind_proxy)
    if share is not None and not (challenger and 0 <= share <= 1):
        raise ConfigError("--share is a number from 0 to 1, and needs --challenger.")
    paths = [release.resolve()]
    if challenger:
        store = Store(find_release(paths[0]).parent)
        paths.append(
            store.named(challenger) if challenger.isdecimal() else Path(challenger).resolve()
        )
    if log:
        log.touch(0o600)
    # Workers are new processes, which take their settings from the environment.
    os.environ["RECSYS_RELEASE"], os.environ["RECSYS_CHALLENGER"] = map(str, [*paths, ""][:2])
    os.environ["RECSYS_SHARE"] = str(0.5 if share is None else share)
    os.environ["RECSYS_LOG"] = str(log.resolve()) if log else ""
    with TemporaryDirectory() as counters:
        if workers > 1:
            # Uvicorn would start a worker that cannot load one again and again.
            for path in paths:
                verify(folder := find_release(path))
                runs_onnx(folder)
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = counters
        uvicorn.run(
            "recsys.serving.app:from_environment",
            factory=True,
            host=host,
            port=port,
            workers=workers,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_worker_healthcheck=120,
        )
