"""The pipeline, through real DVC."""

import re
import shutil
import sys
from importlib import import_module

import psutil
import pytest
from helpers import ROOT, cli, load, random_log, run, started, wait_for, write_rows
from safetensors.numpy import load_file

from recsys import Retriever
from recsys.common.nested import flatten
from recsys.config import Config, read_yaml
from recsys.project.params_file import write_values
from recsys.releases.files import load_release
from recsys.stages import STAGES
from recsys.training.trained import stored_recipe


def stages_run(project, *options):
    return set(re.findall(r"Running stage '(\w+)'", run(project, "dvc", "repro", *options)))


def test_the_reports_have_their_public_layout(finished_project):
    metrics, data = (
        load(finished_project / f"reports/{name}.json") for name in ("metrics", "data")
    )
    assert set(metrics) == {
        *("validation", "test", "slices", "index"),
        *("tower", "baselines", "added_by"),
    }
    assert 8 <= len(flatten(load(finished_project / "reports/summary.json"))) <= 16
    assert metrics["test"]["ndcg@10"] > metrics["baselines"]["popularity"]["test"]["ndcg@10"]
    assert metrics["index"]["recall@50"] == pytest.approx(metrics["test"]["recall@50"])
    assert data["rows_read"] == data["rows_kept"] + sum(data["dropped"].values())


def test_a_rerun_does_nothing_and_a_forced_one_is_identical(project):
    files = ["dvc.lock", "reports/metrics.json", "reports/report.html", "releases/CURRENT"]
    before = [(project / name).read_bytes() for name in files]
    assert stages_run(project) == set()
    # The first run forked its stages from a warm process, and this one does not.
    assert stages_run(project, "--force") == set(STAGES)
    assert [(project / name).read_bytes() for name in files] == before


def test_a_changed_param_reruns_only_what_it_affects(project):
    write_values(project, {"evaluate.ks": [5, 50], "tracking.project": "other"})
    assert stages_run(project) == {"check", "evaluate", "report", "publish"}
    with (project / "configs/loss/pointwise.yaml").open("a") as unused:
        unused.write("bias: 0\n")
    write_values(project, {"index.name": "ivf"})
    assert stages_run(project) == {"check", "index", "evaluate", "publish", "report"}
    assert 0.94 < load("reports/metrics.json")["index"]["overlap"] < 1


@pytest.mark.parametrize("stage", STAGES[1:])
def test_a_stage_reads_exactly_the_sections_that_it_declares(project, stage):
    config = Config.load()
    import_module(f"recsys.stages.{stage}").run(config)
    declared = read_yaml(project / "dvc.yaml")["stages"][stage].get("params", [])
    # The gate's limits and the catalogue's age decide nothing about a release that is stored.
    unlisted = {"tracking", "gate", *(["data"] if stage == "publish" else [])}
    # The rules reach DVC through a stamp, as a project from before them has no such section.
    assert set(config._sections) - unlisted - {"rules"} == {
        p for p in declared if isinstance(p, str)
    }


def test_a_misspelt_key_fails_before_any_work(project):
    (project / "params.yaml").write_text((project / "params.yaml").read_text() + "evalute: {}\n")
    output = run(project, "dvc", "repro", fails=True)
    assert "Did you mean 'evaluate'" in output and "Traceback" not in output
    assert (project / "artifacts/model/model.json").exists()


def test_experiments_diffs_and_plots(project):
    run(project, "git", "add", ".")
    run(project, "git", "commit", "-m", "Results")
    output = run(
        project, "dvc", "exp", "run", "-S", "loss.name=triplet_hinge", "-S", "+loss.margin=0.4"
    )
    assert "Running stage 'train'" in output and "Running stage 'prepare'" not in output
    assert load("artifacts/model/training.json")["recipe"]["loss"]["margin"] == 0.4
    assert "test.ndcg@10" in run(project, "dvc", "metrics", "diff")
    run(project, "dvc", "plots", "show")
    assert "recall against k" in (project / "dvc_plots/index.html").read_text()
    assert "held: experiment" in cli("releases") and Retriever.load().name == "000001"
    run(project, "recsys", "publish")
    assert stored_recipe(Retriever.load().release.folder).loss.margin == 0.4


def test_a_killed_training_resumes_to_the_same_weights(project):
    write_values(project, {"train.checkpoint_seconds": 0})
    expected = (project / "artifacts/model/model.safetensors").read_bytes()
    shutil.rmtree(project / "artifacts/model")
    with started(project, "recsys", "stage", "train"):
        wait_for(lambda: list(project.glob("artifacts/checkpoints/train/[!.]*")))
    assert re.search(r"Resuming in epoch 1 at step [1-9]", run(project, "dvc", "repro", "train"))
    assert (project / "artifacts/model/model.safetensors").read_bytes() == expected
    assert not list(project.glob("artifacts/checkpoints/*/*"))


def test_a_forked_stage_ends_with_its_caller_and_the_warm_process_with_dvc(project):
    write_values(project, {"train.checkpoint_seconds": 0, "train.epochs": 500})

    def processes():
        found = psutil.process_iter(["cwd", "cmdline"])
        return {
            p: p.info["cmdline"][-1]
            for p in found
            if p.info["cwd"] == str(project) and "stage" in p.info["cmdline"]
        }

    with started(project, "dvc", "repro") as dvc:
        wait_for(lambda: list(project.glob("artifacts/checkpoints/train/[!.]*")))
        # The warm process and its fork still bear the name of the stage that left them.
        assert [*processes().values()].count("check") == 2
        for process, stage in processes().items():
            if stage == "train":
                process.kill()
        assert dvc.wait(30)
        wait_for(lambda: not processes(), 10)


def test_a_check_with_nothing_changed_loads_no_torch_and_misses_no_change(project):
    script = (
        "import sys, recsys.cli as c; c.main(['stage', 'check']); print('torch' in sys.modules)"
    )
    cli("stage", "check")
    stamps = {path.name: path.read_text() for path in project.glob("artifacts/stamps/*")}
    shutil.rmtree("artifacts/stamps")
    assert run(project, sys.executable, "-c", script) == "False\n"
    assert {path.name: path.read_text() for path in project.glob("artifacts/stamps/*")} == stamps
    with (project / "configs/loss/softmax.yaml").open("a") as file:
        file.write("temperatur: 1\n")
    for _ in range(2):
        cli("stage", "check", fails=True)


def test_a_fresh_clone_pulls_and_has_nothing_to_rerun(project, tmp_path):
    run(project, "dvc", "remote", "add", "--default", "shared", tmp_path / "remote")
    run(project, "git", "add", ".")
    run(project, "git", "commit", "-m", "Results")
    run(project, "dvc", "push")
    run(tmp_path, "git", "clone", project, "clone")
    run(tmp_path / "clone", "dvc", "pull")
    assert stages_run(tmp_path / "clone") == set()
    run(tmp_path / "clone", "recsys", "publish")
    ours, theirs = (
        Retriever.load(path).recommend("u0007") for path in (project, tmp_path / "clone")
    )
    assert ours == theirs


def test_an_input_that_dvc_cannot_see_is_refused(project, tmp_path, capsys):
    outside = write_rows(tmp_path / "log.csv", random_log())
    write_values(project, {"data.name": "files", "data.interactions": str(outside)})
    cli("stage", "check", fails=True)
    assert "would not notice" in capsys.readouterr().err


def test_each_release_is_trained_up_to_its_own_cutoff_unless_refit_is_off(project):
    def untrained():
        folders = ("artifacts/validation", "artifacts/snapshot", "artifacts/export")
        known = [load_release(project / folder).data for folder in folders]
        return [bool((data.items.id_rows[data.histories.items] == 0).any()) for data in known]

    assert untrained() == [False, False, False]
    write_values(project, {"release.refit": False})
    cli("stage", "export")
    assert untrained() == [False, True, True]


def test_the_documented_extensions_work(project):
    blocks = re.findall(
        r"```\w+\n# (\S+)\n(.*?)```", (ROOT / "docs/extending.md").read_text(), re.S
    )
    for name, content in blocks:
        (project / name).write_text(content)
    params = (project / "params.yaml").read_text().replace("name: softmax", "name: squared_hinge")
    (project / "params.yaml").write_text(
        params.replace("model:\n  name: auto", "model:\n  name: latest_item")
    )
    # One process of its own, as it imports the project's module.
    script = (
        "import sys, recsys.cli as c; sys.exit(any(c.main(['stage', s]) for s in sys.argv[1:]))"
    )
    run(project, sys.executable, "-c", script, "train", "export", "index", "evaluate")
    metrics = load("reports/metrics.json")
    assert metrics["baselines"]["openers"]["test"]["recall@50"] > 0
    assert "openers" in metrics["added_by"]
    recipe = load("artifacts/model/training.json")["recipe"]
    assert recipe["loss"]["_target_"] == "custom.SquaredHinge"
    assert recipe["model"]["_target_"] == "custom.LatestItemModel"
    assert (load_file("artifacts/model/model.safetensors")["items.join.weights"] != 1).all()
