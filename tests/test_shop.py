"""A shop's day, through the commands: default rules, stock, a portable release, a challenger."""

import json
import shutil
import sys
import tomllib
from importlib.metadata import distribution
from pathlib import Path

import pytest
from helpers import (
    ROOT,
    TYPED,
    cli,
    load,
    retrain,
    run,
    service,
    shop_log,
    shop_project,
    table,
    wait_for,
    write_rows,
)
from packaging.requirements import Requirement

from recsys import Retriever
from recsys.models.inference import TorchEncoder
from recsys.models.onnx_encoder import OnnxEncoder
from recsys.project.params_file import write_values
from recsys.releases.files import load_release
from recsys.releases.removals import Removals
from recsys.releases.store import Store
from recsys.retrieval.requests import Request
from recsys.serving.arms import draw_of

LOG = shop_log(users=150)
ITEMS = sorted({row[1] for row in LOG[1:]})
DATA = TYPED | {
    "items": "items.csv",
    "item_features": {"kind": "category", "price": "number"},
    "item_filters": {"stock": "number", "brand": "category"},
    "users": "users.csv",
    "user_features": {"region": "category", "likes": "tags"},
}
PARAMS = {f"data.{key}": value for key, value in DATA.items()} | {
    "rules.where": {"stock": {"min": 1}},
    "model.user_id": True,
    "blend.users": 300,
}


def write_catalogue(folder, changes=()):
    rows = {id_: [id_[:2], n % 20, n % 5, f"b{n % 6}"] for n, id_ in enumerate(ITEMS)}
    rows["unsold"] = ["i0", 3, 9, "b1"]
    for id_, stock in dict(changes).items():
        rows[id_][2] = stock
    header = ["item_id", "kind", "price", "stock", "brand"]
    write_rows(folder / "items.csv", [header, *([id_, *row] for id_, row in rows.items())])
    return {id_ for id_, row in rows.items() if row[2]}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    write_catalogue(folder)
    users = [[f"u{n}", f"r{n % 3}", "a|b|c"[: n % 3 * 2 + 1]] for n in range(150)]
    write_rows(folder / "users.csv", [["user_id", "region", "likes"], *users])
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(shop_project(folder, LOG, PARAMS | {"release.portable": True}))
        retrain()
    return folder


@pytest.fixture
def shop(built, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(built, tmp_path / "shop"))
    return Path.cwd()


def on_offer(**options):
    return set(Retriever.load().recommend("u7", k=999, **options).items)


def set_items(*rows, fails=False):
    return cli("set-items", write_rows("changes.csv", rows), fails=fails)


def test_default_rules_are_served_and_their_cost_is_measured(shop):
    in_stock, metrics = write_catalogue(shop), load("reports/metrics.json")
    assert on_offer() == in_stock
    assert {row["item_id"] for row in table(cli("recommend", "--all"))} <= in_stock
    for part in ("validation", "test"):
        assert metrics[part]["recall@50"] < 0.95 * metrics["without_rules"][part]["recall@50"]
    assert "The rules take ndcg@10 from" in (
        cli("stage", "report") + Path("reports/report.html").read_text()
    )


def test_a_changed_rule_is_seen_by_dvc_and_its_cost_holds_no_release_back(shop):
    stamp = Path("artifacts/stamps/export.json").read_text()
    write_values(shop, {"rules.where": {"brand": "b1"}, "release.portable": False})
    retrain("export")
    assert Path("artifacts/stamps/export.json").read_text() != stamp
    assert Retriever.load().name == "000002" and on_offer() == on_offer(where={"brand": "b1"})


def test_a_default_rule_on_an_unknown_attribute_stops_the_first_stage(shop, capsys):
    params = Path("params.yaml")
    params.write_text(params.read_text().replace("rules:\n", "rules:\n  max_per: {brnad: 2}\n"))
    cli("stage", "check", fails=True)
    assert (
        "rules: Items have no attribute 'brnad' for rules. Did you mean 'brand'?"
        in capsys.readouterr().err
    )


def test_set_items_changes_only_the_columns_given(shop, capsys):
    before, [first, second, *_] = Retriever.load().recommend("u7", k=999), sorted(on_offer())
    of_brand = on_offer(where={"brand": "b1"}, allow=[second])
    set_items([" Item_ID", "Stock", "note"], [first, 0, "x"], [second, 7, ""], ["later", 1, ""])
    assert "left out: note" in (printed := capsys.readouterr().err) and "'later'" in printed
    after = Retriever.load().recommend("u7", k=999)
    assert after.items == [item for item in before.items if item != first]
    assert on_offer(where={"brand": "b1", "stock": 7}) == of_brand == {second} & of_brand
    set_items(["item_id", "price", "brand"], [second, "99.5", "Brand New"])
    assert on_offer(where={"price": {"min": 99}, "brand": "brand new", "stock": 7}) == {second}

    stored = Path("releases/overrides.json").read_bytes()
    for rows, message in [
        ([["item_id", "stok"], [first, 1]], "Did you mean 'stock'"),
        ([["item_id", "stock"], [first, 1], [second, "plenty"]], "'plenty'"),
        ([["item_id", "stock"], [first, 1], [first, 2]], "duplicate id"),
        ([["item_id", "stock"], ["nothing", 1]], "none of the items"),
    ]:
        set_items(*rows, fails=True)
        assert message in capsys.readouterr().err
    assert Path("releases/overrides.json").read_bytes() == stored


def test_set_values_hold_until_the_catalogue_changes_them_later(shop):
    write_values(
        shop, {"release.portable": False, "sources": ["popularity"], "gate.tolerance": 0.99}
    )
    sold, restocked, overtaken = sorted(on_offer())[:3]
    set_items(["item_id", "stock"], [sold, 0], [restocked, 0])
    in_stock = write_catalogue(shop, {restocked: 50, overtaken: 50})
    set_items(["item_id", "stock"], [overtaken, 0])
    retrain()
    assert Retriever.load().name == "000002" and on_offer() == in_stock - {sold, overtaken}
    cli("rollback")
    assert on_offer() == in_stock - {sold, overtaken}

    cli(
        "add-items",
        write_rows("a.csv", [["item_id", "kind", "price", "stock"], ["fresh", "i1", 2, 4]]),
    )
    cli("add-items", write_rows("b.csv", [["item_id", "kind", "price"], ["fresh", "i2", 77]]))
    assert on_offer(where={"price": 77, "stock": 4}) == {"fresh"}


def assert_same_lists_as_torch():
    portable, in_torch = Retriever.load(), Retriever(load_release(Path(), for_writing=True))
    assert (type(portable.release.encoder), type(in_torch.release.encoder)) == (
        OnnxEncoder,
        TorchEncoder,
    )
    requests = [Request(user_id=user) for user in [*portable.data.users.ids[::9], "newcomer"]]
    requests += [
        Request(history=ITEMS * 2),
        Request(history=ITEMS[:1]),
        Request(profile={"likes": "a|c"}),
    ]
    for tower_alone in (False, True):
        ours, theirs = (
            each.tower_alone() if tower_alone else each for each in (portable, in_torch)
        )
        alone = [ours.recommend_many([request])[0] for request in requests[-5:]]
        expected = theirs.recommend_many(requests)
        for found, wanted in zip(
            ours.recommend_many(requests) + alone, expected + expected[-5:], strict=True
        ):
            assert found.items == wanted.items
            assert found.scores == pytest.approx(wanted.scores, abs=1e-3)


def test_a_portable_release_gives_the_same_lists_through_every_change(shop):
    assert_same_lists_as_torch()
    at = LOG[-1][2] + 10
    rows = [[user, item, at, "purchase"] for user in ("u0", "newcomer") for item in ITEMS[1:4]]
    cli("update", "incremental", write_rows("hour.csv", [LOG[0], *rows]))
    assert_same_lists_as_torch()
    graph = (Retriever.load().release.folder / "user_tower.onnx").read_bytes()
    assert (
        Retriever.load().release.encoder.weights["users.profile.ids.weight"][5].tobytes()
        not in graph
    )
    assert str(ROOT).encode() not in graph
    cli("update", "full", "hour.csv")
    assert_same_lists_as_torch()
    assert (
        Retriever.load().with_items({"fresh": {"stock": 1}}).recommend("u7", allow=["fresh"]).items
    )


def test_the_small_install_serves_with_no_torch(shop, tmp_path):
    """It holds only the packages that `portable/pyproject.toml` asks for, linked from here."""
    python = small_environment(tmp_path / "small")
    flags = ["--user", "u7", "--where", "price<=10", "--max-per", "brand=2", "--explain"]
    assert run(shop, python, "-m", "recsys", "recommend", *flags) == cli("recommend", *flags)
    for arguments in (
        ["recommend", "--user", "u7", "--release", "artifacts/snapshot"],
        ["set-items", "x"],
    ):
        assert "the full install" in run(shop, python, "-m", "recsys", *arguments, fails=True)
    with service(shop, command=[python, "-m", "recsys"]) as client:
        assert client.post("/together", json={"items": ["staple3"]}).json()["items"]


def small_environment(folder):
    run(folder.parent, sys.executable, "-m", "venv", "--without-pip", folder)
    [packages] = folder.glob("lib/*/site-packages")
    (packages / "recsys").symlink_to(ROOT / "recsys")
    wanted = tomllib.loads((ROOT / "portable/pyproject.toml").read_text())["project"][
        "dependencies"
    ]
    while wanted:
        if (needed := Requirement(wanted.pop())).marker and not needed.marker.evaluate(
            {"extra": ""}
        ):
            continue
        installed = distribution(needed.name)
        assert installed.version in needed.specifier
        for name in {file.parts[0] for file in installed.files} - {"..", "__pycache__"}:
            if not (packages / name).exists():
                (packages / name).symlink_to(installed.locate_file(name))
        wanted += installed.requires or []
    return folder / "bin/python"


def test_a_challenger_gets_a_stable_share_and_both_follow_the_store(shop):
    sold, withdrawn = Retriever.load().recommend("u7").items[:2]
    users = [f"u{n}" for n in range(150)]
    forgotten = next(user for user in users if draw_of(user) < 0.3)
    cli("remove", "--items", withdrawn)

    def answers(client):
        return {u: client.post("/recommend", json={"user_id": u, "k": 400}).json() for u in users}

    with service(shop, "--challenger", 1, "--share", 0.3, "--log", "served.jsonl") as client:
        assert client.get("/health").json()["challenger"] == "000001"
        first = answers(client)
        set_items(["item_id", "stock"], [sold, 0])
        removals = Removals.load(Store(Path("releases")))
        removals.add([], [forgotten])
        removals.save(Store(Path("releases")))
        wait_for(
            lambda: client.get(f"/recommend?user_id={forgotten}").json()["source"] == "popular"
        )
        wait_for(lambda: sold not in client.post("/recommend", json={"k": 400}).json()["items"])
        second = answers(client)
    arms = {user: found["release"] for user, found in first.items()}
    assert arms == {user: found["release"] for user, found in second.items()}
    assert 30 < [*arms.values()].count("000001") < 60 and set(arms.values()) == {"000001", "000002"}
    assert all(
        sold in found["items"] and withdrawn not in found["items"] for found in first.values()
    )
    assert not any(sold in found["items"] for found in second.values())
    logged = map(json.loads, Path("served.jsonl").read_text().splitlines())
    assert {line["user_id"]: line["release"] for line in logged if line["user_id"]} == arms
