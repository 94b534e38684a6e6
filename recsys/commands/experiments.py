"""`recsys sweep`, `recsys ablate` and `recsys dashboard`."""

import re
import time
from dataclasses import replace

from recsys.config import Config, parse_assignments
from recsys.errors import ConfigError
from recsys.logs import quiet


def sweep(
    name: str,
    trials: int | None,
    minutes: float | None,
    workers: int,
    storage: str | None,
    study: str | None,
    seeds: int | None,
    pruning: bool,
    apply: bool,
) -> None:
    from recsys.experiments.datasets import Datasets
    from recsys.experiments.sweep.space import Space
    from recsys.experiments.sweep.study import Sweep, begin
    from recsys.experiments.sweep.summary import summarise, write_summary
    from recsys.experiments.sweep.worker import run_workers
    from recsys.params_file import write_values

    config, datasets = Config.load(), Datasets()
    space = Space.load(config.project, name).suited_to(config)
    if not re.fullmatch(r"\w[\w.-]*", study := study or name):
        raise ConfigError("A study's name may hold letters, digits, dots, dashes and underscores.")
    job = Sweep(config.project, config.params, space, study, storage, trials, None, pruning)
    if trials is None and minutes is None:
        # With no budget, `--apply` and `--seeds` act on the trials that there are.
        job = replace(job, trials=0 if (apply or seeds) and job.open().trials else space.trials)
    opened = begin(job, datasets)
    if minutes is not None:
        job = replace(job, deadline=time.time() + 60 * minutes)
    run_workers(job, datasets, workers)
    summary = summarise(job, opened, datasets, seeds)
    folder, best = write_summary(job, opened, summary), summary["best"]
    figures = ", ".join(f"{measure} {value:.4f}" for measure, value in best["validation"].items())
    print(f"Best: trial {best['trial']}, with validation {figures}")
    print(*(f"  {key}: {value}" for key, value in best["params"].items()), sep="\n")
    print(f"Wrote {folder}/: summary.json, trials.csv and report.html")
    if apply:
        write_values(config.project, best["params"])
        print("Wrote these values into params.yaml. Run `dvc repro`.")


def ablate(name: str, seeds: int | None, part: str | None, assignments: list[str]) -> None:
    from recsys.experiments.ablation import Ablation, ablate, write_ablation

    config = Config.load()
    ablation = Ablation.load(config.project, name)
    base = ablation.base | parse_assignments(assignments)
    chosen = {"base": base, "seeds": seeds or ablation.seeds, "part": part or ablation.part}
    ablation = ablation.model_copy(update=chosen)
    with quiet("recsys.training"):
        rows = ablate(config, ablation, name)
    line = "{variant:<23} {slice:<15}{metric:<11}{base:.4f} to {value:.4f}  "
    line += "{change:+.4f} [{low:+.4f}, {high:+.4f}]  {effect:<8}{time_ratio:.2f}x time"
    print(
        *(line.format(**row) for row in rows if row["slice"] in ["overall", *ablation.slices]),
        sep="\n",
    )
    print(
        f"Wrote {write_ablation(config, ablation, name, rows)}/: table.csv, plots and report.html"
    )


def dashboard() -> None:
    from recsys.experiments.dashboard import save_dashboard

    print(save_dashboard(Config.load()))
