"""The real service, on loopback."""

import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from threading import Event

import pytest
from helpers import cli, free_port, new_day, run, service, table, wait_for, write_rows

from recsys import Retriever
from recsys.common.errors import ConfigError
from recsys.serving.access import refuse_open_door


@pytest.fixture(scope="module")
def client(finished_project):
    with service(finished_project) as client:
        yield client


@pytest.mark.parametrize(
    ("flags", "body"),
    [
        ([], {}),
        (["--events", "i0004", "i0009"], {"events": ["i0004", "i0009"]}),
        (
            ["--where", "category=toys", "--where", "category=pets"],
            {"where": {"category": ["toys", "pets"]}},
        ),
        (
            ["--where", "price<=40", "--where", "category!=toys", "--where", "listed>2024-06-01"],
            {
                "where": {
                    "price": {"max": 40},
                    "category": {"not": "toys"},
                    "listed": {"above": "2024-06-01"},
                }
            },
        ),
        (
            ["--max-per", "brand=1", "--boost", "5", "styles=eco", "--new-items", "0.1"],
            {
                "max_per": {"brand": 1},
                "boost": [{"where": {"styles": "eco"}, "by": 5}],
                "new_items": 0.1,
            },
        ),
        (["--context", "scenario=deals"], {"context": {"scenario": "deals"}}),
        (
            ["--profile", "age=30", "--allow", "i0001", "i0002"],
            {"profile": {"age": 30}, "allow": ["i0001", "i0002"]},
        ),
    ],
)
def test_the_three_interfaces_agree(client, finished_project, flags, body):
    served = client.post("/recommend", json=body | {"user_id": "u0007", "k": 20}).json()["items"]
    rows = table(
        cli("recommend", "--user", "u0007", "--k", 20, "--release", finished_project, *flags)
    )
    called = Retriever.load(finished_project).recommend("u0007", k=20, **body).items
    assert served and served == [row["item_id"] for row in rows] == called


def test_baskets_reasons_and_pages_agree_too(client, finished_project, tmp_path, capsys):
    body, release = {"items": ["i0004", "i0009"], "explain": True}, ["--release", finished_project]
    first = client.post("/together", json=body).json()
    rows = table(cli("recommend", "--together", *body["items"], "--explain", "--cursor", *release))
    assert f"--cursor {first['cursor']}" in capsys.readouterr().err
    assert [(row["item_id"], row["source"], row["events"]) for row in rows] == [
        (item, reason["source"], "|".join(reason["events"]))
        for item, reason in zip(first["items"], first["reasons"], strict=True)
    ]
    second = client.post("/together", json=body | {"cursor": first["cursor"]}).json()
    both = Retriever.load(finished_project).together(body["items"], k=20).items
    assert first["items"] + second["items"] == both
    file = write_rows(
        tmp_path / "b.csv", [["basket_id", "item_id"], *(["b", n] for n in body["items"])]
    )
    assert [
        row["item_id"] for row in table(cli("recommend", "--baskets", file, "--k", 20, *release))
    ] == both


def test_the_other_routes(client):
    assert client.get("/recommend", params={"user_id": "nobody"}).json()["source"] == "popular"
    assert len(client.post("/similar", json={"item_id": "i0001", "k": 3}).json()["items"]) == 3
    as_curl_sends = {"Content-Type": "application/x-www-form-urlencoded"}
    assert client.post("/similar", content='{"item_id": "i0001"}', headers=as_curl_sends).is_success
    assert client.get("/health").json() == {"status": "ok", "release": "000001", "items": 1200}
    assert (
        'recsys_request_seconds_count{route="/health",status="200"}' in client.get("/metrics").text
    )
    described = client.get("/openapi.json").json()
    assert set(described["paths"]) == {"/recommend", "/similar", "/together", "/health", "/metrics"}
    assert "history" in described["components"]["schemas"]["RecommendBody"]["properties"]


@pytest.mark.parametrize(
    ("route", "options", "status", "message"),
    [
        ("/recommend", {"json": {"k": 1001}}, 422, "k: "),
        ("/recommend", {"json": {"history": ["a"] * 5001}}, 422, "5000"),
        ("/recommend", {"json": {"where": {"colour": "red"}}}, 422, "colour"),
        ("/recommend", {"content": b'{"profile": {"age": NaN}}'}, 422, "age"),
        ("/recommend", {"content": b"{"}, 422, "JSON"),
        ("/recommend", {"content": b" " * (2**20 + 1)}, 413, "larger"),
        ("/similar", {"content": iter([b" " * 2**20, b"{}"])}, 413, "larger"),
        ("/similar", {"json": {"item_id": "nowhere"}}, 404, "nowhere"),
    ],
)
def test_limits_and_mistakes_get_clear_answers(client, route, options, status, message):
    reply = client.post(route, **options)
    assert reply.status_code == status and message in reply.json()["detail"]


def test_an_unknown_parameter_is_refused_by_name(client):
    reply = client.get("/recommend", params={"user": "u0007"})
    assert reply.status_code == 422 and "user" in reply.json()["detail"]


def test_a_filter_ignores_case(client):
    lists = [
        client.post("/recommend", json={"user_id": "u0007", "where": {"category": value}}).json()
        for value in ("toys", "TOYS")
    ]
    assert lists[0]["items"] and lists[0] == lists[1]


def test_an_open_address_needs_a_token_or_a_proxy(monkeypatch):
    with pytest.raises(ConfigError, match="RECSYS_TOKEN"):
        refuse_open_door("0.0.0.0", behind_proxy=False)
    refuse_open_door("0.0.0.0", behind_proxy=True)
    monkeypatch.setenv("RECSYS_TOKEN", "secret")
    refuse_open_door("0.0.0.0", behind_proxy=False)


def test_a_guarded_service_logs_its_lists_for_a_live_hit_rate(project):
    with service(project, "--log", "served.jsonl", token="secret") as client:
        for header in ({}, {"Authorization": "Bearer wrong"}):
            for path in ("/recommend?user_id=u0007", "/metrics"):
                assert client.get(path, headers=header).status_code == 401
        client.headers["Authorization"] = "Bearer secret"
        users = ("u0007", "u0010", "u0011", "nobody")
        lists = {u: client.get(f"/recommend?user_id={u}").json()["items"] for u in users}
        gauges = client.get("/metrics").text
    assert "recsys_fallback_share 0.25" in gauges and "recsys_release_stale 0.0" in gauges
    assert 0 < float(re.search(r"^recsys_release_age_seconds (.*)", gauges, re.M)[1]) < 3600
    later, earlier = (
        (datetime.now(UTC) + timedelta(seconds=step)).isoformat() for step in (1, -3600)
    )
    rows = [["u0007", lists["u0007"][3], later], ["u0010", lists["u0010"][0], earlier]]
    header = ["user_id", "item_id", "timestamp", "scenario", "clicked"]
    write_rows(project / "later.csv", [header, *([*row, "home", 1] for row in rows)])
    printed = cli("compare", "--log", "served.jsonl", "--events", "later.csv")
    assert "000001: hit rate 0.2500" in printed and "over 4 lists" in printed


def test_a_bad_request_does_not_fail_those_beside_it(client):
    bodies = [{"context": {"scenario" if n % 2 else "page": "home"}} for n in range(100)]
    with ThreadPoolExecutor(16) as pool:
        replies = pool.map(lambda body: client.post("/recommend", json=body), bodies)
    assert [reply.status_code for reply in replies] == [422, 200] * 50


def test_a_swap_under_load_fails_nothing_and_mixes_nothing(project):
    new_day(project / "day.csv", extra=[("u0007", "i0007")])
    cli("update", "full", "day.csv")
    expected = {n: Retriever.load(f"releases/{n}").recommend("u0007") for n in ("000001", "000002")}
    assert expected["000001"].items != expected["000002"].items
    done = Event()

    def ask(client):
        replies = []
        while not done.is_set() and len(replies) < 20_000:
            replies.append(
                client.post("/recommend", json={"user_id": "u0007"}).raise_for_status().json()
            )
        return replies

    with service(project, "--workers", 2) as client, ThreadPoolExecutor(4) as pool:
        askers = [pool.submit(ask, client) for _ in range(4)]
        try:
            for number in ("000001", "000002"):
                cli("rollback", number)
                wait_for(lambda number=number: client.get("/health").json()["release"] == number)
            shutil.copytree("releases/000001", "releases/000003")
            (project / "releases/000003/model.safetensors").write_bytes(b"torn")
            (project / "releases/CURRENT").write_text("000003")
            wait_for(lambda: client.get("/health").json()["status"] == "stale")
            (project / "releases/CURRENT").write_text("000002")
            wait_for(lambda: client.get("/health").json()["status"] == "ok")
        finally:
            done.set()
        replies = [reply for asker in askers for reply in asker.result()]
        assert "recsys_recommendations_total" in client.get("/metrics").text
    assert {reply["release"] for reply in replies} == set(expected)
    for reply in replies:
        assert reply["items"] == expected[reply["release"]].items
        assert reply["scores"] == pytest.approx(expected[reply["release"]].scores, abs=1e-5)


@pytest.mark.parametrize("workers", [1, 2])
def test_a_damaged_release_stops_the_service_with_a_message(project, workers):
    next(project.glob("releases/*/item_vectors.npy")).write_bytes(b"")
    output = run(
        project, "recsys", "serve", "--port", free_port(), "--workers", workers, fails=True
    )
    assert "item_vectors.npy" in output
    assert "Traceback" not in output
