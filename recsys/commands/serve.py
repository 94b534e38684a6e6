"""`recsys serve`."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

import uvicorn

from recsys.releases.manifest import verify
from recsys.releases.store import find_release
from recsys.serving.access import refuse_open_door


def serve(
    host: str, port: int, workers: int, release: Path, log: Path | None, behind_proxy: bool
) -> None:
    refuse_open_door(host, behind_proxy)
    if log:
        log.touch(0o600)
    os.environ["RECSYS_LOG"] = str(log.resolve()) if log else ""
    with TemporaryDirectory() as counters:
        # Workers are new processes, which take their settings from the environment.
        os.environ["RECSYS_RELEASE"] = str(release.resolve())
        os.environ.setdefault("OMP_NUM_THREADS", "1")
        if workers > 1:
            # Uvicorn would start a worker that cannot load it again and again.
            verify(find_release(release))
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
