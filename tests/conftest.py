import gc
import os
import shutil
import sys
import tempfile
from functools import cache
from pathlib import Path
from unittest.mock import patch

import pytest
from filelock import FileLock

# As `recsys` does, since torch's imports leave millions of objects to walk through.
gc.set_threshold(100_000)

# No test may reach an outside host, or find the developer's own login.
for name in [name for name in os.environ if name.startswith(("WANDB_", "RECSYS_"))]:
    del os.environ[name]
_home = tempfile.TemporaryDirectory()
os.environ |= {
    "WANDB_MODE": "disabled",
    "WANDB_ERROR_REPORTING": "false",
    "WANDB_BASE_URL": "http://127.0.0.1:9",
    "WANDB_CONFIG_DIR": _home.name,
    "WANDB_DATA_DIR": _home.name,
    "WANDB_CACHE_DIR": _home.name,
    "NETRC": f"{_home.name}/netrc",
    "DVC_NO_ANALYTICS": "1",
    "HF_HUB_OFFLINE": "1",
    "OMP_NUM_THREADS": "1",
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
}
for role in ("AUTHOR", "COMMITTER"):
    os.environ |= {f"GIT_{role}_NAME": "tests", f"GIT_{role}_EMAIL": "tests@example.invalid"}

from helpers import QUICK, checkout, config_of, prepared, run, trained_release  # noqa: E402

from recsys.data.presets.demo import write_marketplace  # noqa: E402

# Collecting doctests would import them, and so add the mock device to this process.
collect_ignore = ["mock_device.py", "on_mock_device.py"]


@pytest.fixture(scope="session", autouse=True)
def simulate_once(tmp_path_factory):
    """Dozens of tests prepare the demo data, and simulating it takes half of that time."""

    @cache
    def simulated(seed):
        write_marketplace(folder := tmp_path_factory.mktemp("simulated"), seed)
        return folder

    def copy(folder, seed):
        shutil.copytree(simulated(seed), folder, dirs_exist_ok=True)

    with patch("recsys.data.presets.locate.write_marketplace", copy):
        yield


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The prepared demo data."""
    return prepared(config_of(), tmp_path_factory.mktemp("demo")).dataset


@pytest.fixture(scope="session")
def demo_release(demo):
    return trained_release(demo)


@pytest.fixture(scope="session")
def finished_project(tmp_path_factory):
    """The checkout after `dvc repro`, with offline W&B runs. Copy it before changing it."""
    own = tmp_path_factory.getbasetemp()
    folder = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "finished"
    # The workers share it.
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            run(checkout(folder, QUICK), "dvc", "repro", WANDB_MODE="")
    return folder


@pytest.fixture
def project(finished_project, tmp_path, monkeypatch):
    ignore = shutil.ignore_patterns("wandb")
    folder = shutil.copytree(finished_project, tmp_path / "project", ignore=ignore)
    monkeypatch.chdir(folder)
    return folder
