"""`recsys sweep`, `recsys ablate`, `recsys backtest` and `recsys dashboard`."""

from typing import Any

from recsys.common.logs import quiet
from recsys.config import Config, parse_assignments


def sweep(apply: bool, **options: Any) -> None:
    from recsys.experiments.sweep.run import run_sweep
    from recsys.project.params_file import write_values

    config = Config.load()
    folder, best = run_sweep(config, apply=apply, **options)
    figures = ", ".join(f"{measure} {value:.4f}" for measure, value in best["validation"].items())
    print(f"Best: trial {best['trial']}, with validation {figures}")
    print(*(f"  {key}: {value}" for key, value in best["params"].items()), sep="\n")
    print(f"Wrote {folder}/: summary.json, trials.csv and report.html")
    if apply and not best["changes"]:
        print("The current params are the best, so params.yaml stays as it is.")
    elif apply:
        write_values(config.project, best["changes"])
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


def backtest(folds: int, assignments: list[str]) -> None:
    from recsys.experiments.backtest import backtest, write_backtest

    config = Config.load().override(parse_assignments(assignments))
    rows = backtest(config, folds)
    line = "fold {fold}  {metric:<11}served {model:.4f}  tower {tower:.4f}  "
    line += "{baseline:<18}{best_baseline:.4f}  {lead:+.4f} [{low:+.4f}, {high:+.4f}]  {verdict}"
    print(*(line.format(**row) for row in rows), sep="\n")
    print(f"Wrote {write_backtest(config, rows)}/: table.csv and report.html")


def dashboard() -> None:
    from recsys.experiments.dashboard import save_dashboard

    print(save_dashboard(Config.load()))
