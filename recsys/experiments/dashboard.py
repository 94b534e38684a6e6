"""The W&B workspace. Its panels read the keys that `keys.py` and the stages log."""

from contextlib import suppress
from typing import Any

import wandb
import wandb_workspaces.reports.v2 as panels
import wandb_workspaces.workspaces as workspaces
from wandb.sdk.lib.service.service_connection import WandbApiFailedError

from recsys.common.errors import ConfigError, RecsysError
from recsys.config import Config
from recsys.evaluation.slices import SLICES
from recsys.experiments.sweep.space import Space
from recsys.reporting.tracking import answers, has_credentials, safe_key

VIEW = "recsys"


def sections(config: Config) -> list[Any]:
    """Return the workspace's sections with their panels."""
    first, recall = config.evaluate.headline
    baselines = list(config.section("sources"))

    def curve(title: str, x: str, *y: str) -> Any:
        return panels.LinePlot(title=title, x=x, y=list(map(safe_key, y)))

    def bar(title: str, *keys: str) -> Any:
        return panels.BarPlot(title=title, metrics=list(map(safe_key, keys)))

    searched = Space.load(config.project, "default").dimensions
    axes = [*map(panels.Config, searched), panels.SummaryMetric("objective")]
    content = {
        "Training health": [
            curve("Loss", "epoch", "train/loss"),
            curve("Validation", "epoch", f"epoch_validation/{config.recipe.train.monitor}"),
            curve(
                "Spread of vectors (0 is collapse)",
                "epoch",
                "train/item_spread",
                "train/user_spread",
            ),
            curve("Learning rate", "epoch", "train/learning_rate"),
        ],
        "Quality by slice": [
            *(
                bar(
                    f"{m} against the baselines",
                    f"test/{m}",
                    f"tower/test/{m}",
                    *(f"baselines/{b}/{m}" for b in baselines),
                )
                for m in (first, recall)
            ),
            bar(f"{recall} by slice", *(f"slices/{name}/{recall}" for name in SLICES)),
            curve(
                "Recall against k",
                "recall_at_k/k",
                *(f"recall_at_k/{s}" for s in ("model", "tower", "best_baseline")),
            ),
            *(
                panels.WeavePanelSummaryTable(table_name=f"tables/{name}")
                for name in ("verdict", "slices", "baselines", "examples")
            ),
        ],
        "Back-test": [
            curve(
                f"{m} by fold",
                "fold",
                *(f"backtest/{s}/{m}" for s in ("model", "tower", "best_baseline")),
            )
            for m in (first, recall)
        ],
        "Index trade-offs": [
            curve("Overlap against effort", "tuning/effort", "tuning/overlap"),
            curve("Overlap against time", "tuning/milliseconds", "tuning/overlap"),
            bar("Exact, and through the index", f"test/{recall}", f"index/{recall}"),
        ],
        "Sweep": [
            panels.ParallelCoordinatesPlot(
                columns=[*map(panels.ParallelCoordinatesPlotColumn, axes)]
            ),
            panels.ParameterImportancePlot(with_respect_to="objective"),
        ],
    }
    return [
        workspaces.Section(name=name, panels=own, is_open=True) for name, own in content.items()
    ]


def save_dashboard(config: Config) -> str:
    """Create the workspace, or update it in place. Returns its address."""
    content, project = sections(config), config.tracking.project
    if not has_credentials():
        raise ConfigError(
            "The dashboard needs a W&B login. Run `wandb login`, or set WANDB_API_KEY."
        )
    if not answers():
        raise RecsysError("W&B does not answer. Try again later.")
    try:
        api = wandb.Api()
        entity = str(config.tracking.entity or api.default_entity)
        api.create_project(project, entity)
        workspace = workspaces.Workspace(entity=entity, project=project, name=VIEW)
        # A fixed name lets any machine find the same workspace again.
        object.__setattr__(workspace, "_internal_name", f"nw-{VIEW}-v")
        with suppress(ValueError):
            workspace = workspaces.Workspace.from_url(workspace.url)
        workspace.sections = content
        return str(workspace.save().url)
    except (wandb.Error, WandbApiFailedError) as error:
        raise RecsysError(f"W&B refused the dashboard: {error}") from None
