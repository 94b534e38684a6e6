"""The real W&B client, against a mock on loopback."""

import json
import re

import pytest
from helpers import load, run
from wandb_mock import wandb_server

from recsys.common.nested import flatten
from recsys.config import Config
from recsys.experiments.dashboard import sections
from recsys.project.params_file import write_values
from recsys.stages import STAGES

KEY = "k" * 40


@pytest.fixture
def server():
    with wandb_server() as server:
        server.login = {"WANDB_MODE": "", "WANDB_API_KEY": KEY, "WANDB_BASE_URL": server.url}
        yield server


def configs(server, job):
    runs = [json.loads(run["config"]) for run in server.runs.values() if run["jobType"] == job]
    return [flatten({key: entry["value"] for key, entry in config.items()}) for config in runs]


def test_offline_runs_sync_later_and_feed_every_panel(finished_project, project, server):
    run(project, "wandb", "sync", *finished_project.glob("wandb/offline-run-*"), **server.login)
    assert {run["jobType"] for run in server.runs.values()} == set(STAGES) - {
        "check",
        "ranker",
        "mine",
    }
    assert len({run["groupName"] for run in server.runs.values()}) == 1
    [config] = configs(server, "train")
    assert config["lineage.commit"] == run(project, "git", "rev-parse", "HEAD").strip()
    assert config["lineage.data"] == load("artifacts/data/manifest.json")["digest"]
    [release] = [
        artifact for artifact in server.artifacts if artifact["artifactTypeName"] == "model"
    ]
    assert config["lineage.data"] in release["metadata"]

    losses = "triplet_hinge", "triplet_logistic", "pointwise"
    path = project / "configs/sweep/default.yaml"
    path.write_text(path.read_text() + "".join(f"  - {{loss.name: {name}}}\n" for name in losses))
    run(project, "recsys", "sweep", "--trials", 4, **server.login)
    assert sum(run["groupName"] == "study-default" for run in server.runs.values()) == 4
    run(project, "recsys", "backtest", "--folds", 2, **server.login)
    logged = {key for row in server.history for key in row}
    logged |= {key for config in configs(server, "trial") for key in config}
    wanted = set()
    for panel in (panel for section in sections(Config.load()) for panel in section.panels):
        keys = [getattr(panel, name, None) for name in ("x", "table_name", "with_respect_to")]
        keys += [*getattr(panel, "y", []), *getattr(panel, "metrics", [])]
        keys += [column.metric.name for column in getattr(panel, "columns", [])]
        assert any(keys)
        wanted |= set(filter(None, keys))
    # The demo is split by time and has no baskets or repeats, so these sources' lines stay empty.
    unsuited = {"basket", "buy_again", "slim", "transitions", "walks"}
    assert {key.split("/")[1] for key in wanted - logged} == unsuited
    assert not any("@" in key for key in wanted)

    sent = b"".join(server.received)
    assert b"i0001" in sent and not re.search(rb'"u\d{4}"', sent)
    assert not any(
        KEY.encode() in path.read_bytes() for path in project.rglob("*") if path.is_file()
    )


def test_users_are_shared_only_on_request(project, server):
    write_values(project, {"tracking.share_users": True})
    run(project, "recsys", "stage", "publish", **server.login)
    assert b'"u0007"' in b"".join(server.received)


def test_the_dashboard_is_created_and_then_updated(project, server):
    assert "wandb login" in run(project, "recsys", "dashboard", fails=True)
    for depth in (50, 70):
        write_values(project, {"evaluate.ks": [10, depth]})
        assert "team/recsys?nw=recsys" in run(project, "recsys", "dashboard", **server.login)
        [view] = server.views.values()
        assert (
            f"slices/tail/recall_at_{depth}" in view["spec"]
            and "Parallel Coordinates" in view["spec"]
        )


def test_a_refused_dashboard_gets_a_message(project, server):
    server.status = 403
    output = run(project, "recsys", "dashboard", fails=True, **server.login)
    assert "error: " in output and "Traceback" not in output


@pytest.mark.parametrize("choice", ["offline", "disabled"])
def test_nothing_is_sent_after_a_user_opts_out(project, server, choice):
    run(project, "wandb", choice, **server.login)
    server.received.clear()
    run(project, "recsys", "stage", "prepare", **server.login)
    assert not server.runs
    assert bool(list(project.glob("wandb/offline-run-*"))) == (choice == "offline")


@pytest.mark.parametrize("fault", ["is_down", "fails_after_first_run"])
def test_a_failing_server_does_not_fail_a_stage(project, server, fault):
    setattr(server, fault, True)
    write_values(project, {"tracking.timeout_seconds": 3})
    assert "wandb sync" in run(project, "recsys", "stage", "prepare", **server.login)
    server.received.clear()
    run(project, "recsys", "stage", "prepare", **server.login)
    assert not server.received and list(project.glob("wandb/offline-run-*"))
