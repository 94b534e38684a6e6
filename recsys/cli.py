"""The `recsys` command. A subcommand's module is imported only when it runs."""

import argparse
import atexit
import gc
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from recsys.common.errors import exit_code_of
from recsys.common.logs import set_up_logging
from recsys.common.version import VERSION
from recsys.stages import STAGES


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one `recsys` command, and return its exit code."""
    options = vars(_parser().parse_args(arguments))
    if arguments is None:
        # Imports make millions of objects that never die. By default, the collector would take a
        # quarter of their time to walk through them, and do so again at the exit.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    set_up_logging()
    # A `_target_` may name a module of the project.
    sys.path.append(os.getcwd())
    handler = f"recsys.commands.{options.pop('handler')}"
    return exit_code_of(lambda: resolve_name(handler)(**options))


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="recsys",
        description="Two-tower retrieval. Edit params.yaml, run `dvc repro`, then use these.",
    )
    parser.add_argument("--version", action="version", version=VERSION)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, handler: str, summary: str, under: Any = commands) -> Any:
        added = under.add_parser(name, help=summary, description=summary)
        added.set_defaults(handler=handler)
        return added

    overrides: dict[str, Any] = {"dest": "assignments", "action": "append", "default": []}
    overrides |= {"metavar": "KEY=VALUE", "help": "set a param; may be repeated"}
    release: dict[str, Any] = {"type": Path, "default": Path(), "metavar": "PATH"}
    release |= {"help": "a project, a store or one release (default: this project's current)"}

    add = command("init", "init:init", "Make a project for your files, or the demo.").add_argument
    add("folder", type=Path, metavar="DIR")
    for table in ("interactions", "items", "users"):
        add(f"--{table}", metavar="F", help=f"the {table} table: a file, a folder or a glob")
    for column in ("user", "item", "time"):
        add(f"--{column}-column", metavar="C", help=f"the log's {column} column")
    add("--set", **overrides)

    command("upgrade", "init:upgrade", "Bring this project's files up to the installed version.")

    add = command("sweep", "experiments:sweep", "Search for better params.").add_argument
    add("name", nargs="?", default="default", help="a file of configs/sweep")
    add("--trials", type=_count, help="stop when the study has this many finished trials")
    add("--minutes", type=float, help="start no trial after this long")
    add("--workers", type=_count, default=1, help="trials at a time on this machine")
    add("--storage", metavar="URL", help="a PostgreSQL database that several machines share")
    add("--study", help="the study's name (default: NAME)")
    add("--seeds", type=_count, help="rerun the three best trials over this many seeds")
    add("--no-pruning", dest="pruning", action="store_false", help="run every trial to its end")
    add("--apply", action="store_true", help="write the best values into params.yaml")

    add = command("ablate", "experiments:ablate", "Compare variants over seeds.").add_argument
    add("name", help="a file of configs/ablation")
    add("--seeds", type=_count, help="in place of the file's count")
    add("--part", choices=["validation", "test"], help="in place of the file's part")
    add("--set", **overrides)

    summary = "Repeat the evaluation at earlier cutoffs."
    add = command("backtest", "experiments:backtest", summary).add_argument
    add("--folds", type=_count, default=4, help="test periods, up to the last (default: 4)")
    add("--set", **overrides)

    command("dashboard", "experiments:dashboard", "Create or update the W&B workspace.")

    recommend = command("recommend", "recommend:recommend", "Write users' top items.")
    add = recommend.add_mutually_exclusive_group(required=True).add_argument
    add("--user", metavar="ID")
    add("--all", dest="everyone", action="store_true", help="every user that the release knows")
    add(
        "--histories", metavar="F", help="user_id,item_id in time order, replacing stored histories"
    )
    add("--similar-to", metavar="ITEM", help="the items nearest to this one")
    listed: dict[str, Any] = {"nargs": "+", "action": "extend", "metavar": "ITEM"}
    add("--together", **listed, help="what goes with this basket")
    add("--baskets", metavar="F", help="the same for each basket of a file of basket_id,item_id")
    add = recommend.add_argument
    add("--k", type=_count, default=10, help="items for each user (default: 10)")
    add("--output", type=Path, metavar="F", help="a .csv or .parquet file (default: print CSV)")
    add("--release", **release)
    add("--events", **listed, default=[], help="fresh items, oldest first")
    add("--allow", **listed, help="return only these")
    add("--deny", **listed, default=[], help="never return these")
    repeated: dict[str, Any] = {"action": "append", "default": []}
    summary = "such as brand=acme, brand!=acme, 'price<=20' or 'listed>=7d ago'"
    add("--where", **repeated, metavar="CONDITION", help=summary)
    add("--max-per", **repeated, metavar="ATTRIBUTE=N", help="at most N items of each value")
    summary = "multiply the odds of the items that meet the conditions, as in --boost 2 brand=acme"
    add("--boost", **repeated, nargs="+", metavar=("BY", "CONDITION"), help=summary)
    add("--new-items", type=float, metavar="SHARE", help="of the places, for items with no event")
    add("--cursor", nargs="?", const="", help="print the next page's cursor, and start at this one")
    add("--explain", action="store_true", help="add each item's source, and the events behind it")
    for name in ("context", "profile"):
        add(f"--{name}", **repeated, metavar="FEATURE=VALUE", help=f"a {name} value")

    add = command("serve", "serve:serve", "Run the HTTP service.").add_argument
    add("--host", default="127.0.0.1", help="default: loopback only")
    add("--port", type=int, default=8000)
    add("--workers", type=_count, default=1, help="processes")
    add("--log", type=Path, metavar="F", help="append each answer to this file, as a line of JSON")
    summary = "bind beyond loopback with no RECSYS_TOKEN, as a proxy guards the service"
    add("--behind-proxy", action="store_true", help=summary)
    add("--release", **release)
    add("--challenger", metavar="RELEASE", help="a number or a path, to serve some of the users")
    add(
        "--share",
        type=float,
        metavar="SHARE",
        help="of the users, for the challenger (default: 0.5)",
    )

    update = commands.add_parser("update", help="Train on new events and publish the result.")
    modes = update.add_subparsers(required=True, metavar="MODE")
    add = command("full", "update:full", "One epoch, from the last full model.", modes).add_argument
    add("events", metavar="F", help="new events: a file, a folder or a glob")
    add("--items", metavar="F", help="new or changed catalogue rows")
    add("--users", metavar="F", help="new or changed user rows")
    summary = "Move only the id embeddings that new files touch."
    add = command("incremental", "update:incremental", summary, modes).add_argument
    add("events", metavar="F", help="a file, or a folder in which files arrive")
    add("--watch", type=float, metavar="SECONDS", help="keep looking for files, this often")

    command("releases", "releases:show", "List the published releases.")
    summary = "Publish the pipeline's release, as after `dvc pull`."
    command("publish", "stage:stage", summary).set_defaults(name="publish")
    summary = "Serve a stored release, whatever the gate said, with all later updates."
    command("promote", "releases:promote", summary).add_argument("number")
    summary = "Compare two releases, or find the live hit rate of what was served."
    add = command("compare", "compare:compare", summary).add_argument
    add("releases", nargs="*", metavar="RELEASE", help="two numbers or paths")
    add("--events", metavar="F", help="later events (default: the releases' common test)")
    add("--log", type=Path, metavar="F", help="a file that `recsys serve --log` wrote")
    add = command("rollback", "releases:rollback", "Serve an earlier release.").add_argument
    add("number", nargs="?", help="default: the one that the current release replaced")
    add = command("add-items", "update:add_items", "Add items without training.").add_argument
    add("items", metavar="F", help="catalogue rows")
    summary = "Change what rules read of some items, such as their stock, at once."
    add = command("set-items", "set_items:set_items", summary).add_argument
    add("items", metavar="F", help="item ids, and the columns to change")
    add = command("remove", "releases:remove", "Withdraw items or forget users.").add_argument
    add("--items", **listed, default=[])
    add("--users", **listed | {"metavar": "USER"}, default=[])
    add = command("prune", "releases:prune", "Delete old releases.").add_argument
    add("--keep", type=_count, required=True, help="how many of the latest stay")
    summary = "Write the item vectors as Parquet and the user tower as ONNX."
    add = command("export", "releases:export", summary).add_argument
    add("folder", type=Path, metavar="DIR")
    add("--release", **release)

    command("stage", "stage:stage", "Run one stage, as DVC does.").add_argument(
        "name", choices=STAGES
    )
    return parser
