import os
import sys
import sysconfig

from helpers import QUICK, ROOT, cli, load, random_log, run, table, write_rows

from recsys.config import Config
from recsys.project.proposal import propose

HEADER, *ROWS = random_log(users=200, items=100, events=1500)


def proposed(folder, log, **tables):
    paths = {name: str(write_rows(folder / f"{name}.csv", rows)) for name, rows in tables.items()}
    return propose({"interactions": str(write_rows(folder / "log.csv", log)), **paths})


def test_columns_filters_and_kinds_are_proposed(tmp_path):
    header = [
        "CustomerID",
        "StockCode",
        "InvoiceDate",
        "Quantity",
        "is_click",
        "play_time_ms",
        "like",
    ]
    log = [header, *([*row, n % 5 - 1, n % 2, n, 0] for n, row in enumerate(ROWS))]
    columns = {
        "id": lambda n: f"i{n}",
        "Name": lambda n: f"Red mug number {n}",
        "简介": lambda n: f"第{n}号保温杯",
        "brand_id": lambda n: n % 7,
        "genres": lambda n: ["a|b", "c"][n % 2],
        "price": lambda n: f"{n},50 €",
        "listed": lambda n: f"2020-01-{n % 28 + 1:02}",
        "picture": lambda n: f"[0.{n}, 0.2, -0.3]",
        "avg_rating": lambda n: n % 5,
        "barcode": lambda n: f"x{n}",
    }
    items = [list(columns), *([cell(n) for cell in columns.values()] for n in range(100))]
    proposal = proposed(tmp_path, log, items=items)
    data = proposal.data
    assert [data[f"{role}_column"] for role in ("user", "item", "time")] == header[:3]
    assert (data["filters"], data["positives"]) == (["Quantity > 0"], ["is_click == 1"])
    assert (data["items"]["id_column"], data["title_column"], data["available_column"]) == (
        "id",
        "Name",
        "listed",
    )
    kinds = ["text", "text", "category", "tags", "number", "date", "vector"]
    assert data["item_features"] == dict(zip(list(columns)[1:], kinds, strict=False))
    assert "context_features" not in data and data["repeats"]
    assert any("avg_rating" in hint for hint in proposal.hints)


def test_file_order_is_not_assumed_to_be_time(tmp_path):
    (tmp_path / "lists.txt").write_text("".join(f"{n} 1 2{' 3' * (n % 3)}\n" for n in range(50)))
    cli("init", tmp_path / "p", "--interactions", tmp_path / "lists.txt")
    config = Config.load(tmp_path / "p")
    assert (config.data.interactions.format, config.data.file_order_is_time) == ("sequences", False)
    assert config.params["split"]["name"] == "random"


def test_a_mistake_is_explained_and_leaves_nothing(tmp_path, capsys):
    log = write_rows(tmp_path / "log.csv", [["who", "what", "when"], *ROWS])
    cli("init", tmp_path / "p", "--interactions", log, fails=True)
    assert "Pass --user-column with one of: who, what, when" in capsys.readouterr().err
    flags = ["--interactions", log, "--user-column", "who", "--item-column", "What"]
    cli("init", tmp_path / "p", *flags, "--set", "train.epoch=1", fails=True)
    assert "Did you mean 'epochs'" in capsys.readouterr().err
    assert not (tmp_path / "p").exists()


def test_nothing_is_overwritten(tmp_path):
    (tmp_path / ".gitignore").write_text("mine\n")
    cli("init", tmp_path)
    assert (tmp_path / ".gitignore").read_text().startswith("mine\n")
    (tmp_path / "params.yaml").write_text("edited")
    cli("init", tmp_path, fails=True)
    assert (tmp_path / "params.yaml").read_text() == "edited"


def test_from_a_wheel_to_recommendations_and_through_an_upgrade(tmp_path):
    """The wheel gets an environment of its own, which borrows only its dependencies."""
    environment, project = tmp_path / "my env", tmp_path / "my shop"
    run(ROOT, sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path)
    run(tmp_path, sys.executable, "-m", "venv", "--without-pip", environment)
    [site] = environment.glob("lib/*/site-packages")
    python = environment / "bin/python"
    run(
        tmp_path,
        sys.executable,
        "-m",
        "pip",
        "--python",
        python,
        "install",
        "--no-deps",
        *tmp_path.glob("*.whl"),
    )
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    path = {"PATH": f"{environment / 'bin'}{os.pathsep}{os.environ['PATH']}"}
    log = write_rows(tmp_path / "my log.csv", [HEADER, *ROWS])

    settings = [f"--set={key}={value}" for key, value in QUICK.items()]
    run(tmp_path, "recsys", "init", project, "--interactions", log.name, *settings, **path)
    run(project, "dvc", "repro", **path)
    assert len(table(run(project, "recsys", "recommend", "--user", "u2", "--k", 3, **path))) == 3
    assert run(project, "dvc", "repro", **path).count("Running stage") == 1

    write_rows(log, [HEADER, *ROWS[1:]])
    run(project, "dvc", "repro", "prepare", **path)
    assert load(project / "reports/data.json")["rows_read"] == 1499
    with (site / "recsys/data/splits.py").open("a") as source:
        source.write("# Upgraded.\n")
    assert "Running stage 'prepare'" in run(project, "dvc", "repro", "prepare", **path)


def test_stock_is_proposed_for_rules_alone_and_a_declared_filter_is_no_feature(tmp_path):
    rows = ([f"i{n}", n % 3, ["yes", "no"][n % 2], f"b{n % 5}"] for n in range(100))
    items = write_rows(tmp_path / "items.csv", [["item_id", "Stock", "in_stock", "brand"], *rows])
    tables = {
        "interactions": str(write_rows(tmp_path / "log.csv", [HEADER, *ROWS])),
        "items": str(items),
    }
    data = propose(tables).data
    assert data["item_filters"] == {"Stock": "number", "in_stock": "category"}
    assert data["item_features"] == {"brand": "category"}
    assert not propose(tables | {"item_filters": {"brand": "category"}}).data["item_features"]
