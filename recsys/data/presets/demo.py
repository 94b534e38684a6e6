"""A seeded, simulated marketplace, written as the CSV files that a real shop might export."""

import csv
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from recsys.common.storage import replacing

USERS, ITEMS, DAYS, TASTES = 2000, 1200, 60, 12
RETRIEVED, RANKED, SHOWN = 12, 8, 5
START = np.datetime64("2025-01-01T00:00:00")
SECOND = np.timedelta64(1, "s")
CATEGORIES = np.array(["kitchen", "garden", "audio", "sport", "toys", "office", "pets", "travel"])
GOODS = np.array(["kettle", "planter", "speaker", "racket", "puzzle", "lamp", "leash", "backpack"])
STYLES = np.array(["classic", "modern", "rustic", "compact", "deluxe", "eco"])
REGIONS = np.array(["north", "south", "east", "west"])
SCENARIOS = np.array(["home", "deals"])


@dataclass
class Crowd:
    """Users or items: the table that is published, and the hidden state behind it."""

    table: dict[str, Any]
    tastes: np.ndarray
    """[n, TASTES]"""
    first_day: np.ndarray
    strength: np.ndarray
    """An item's appeal, or a user's daily chance of a visit."""


def write_marketplace(folder: Path, seed: int) -> None:
    """Write the events, items, users and funnel log of a simulated shop."""
    rng = np.random.default_rng(seed)
    themes = rng.normal(size=(len(CATEGORIES) + len(STYLES), TASTES))
    items, users = _items(rng, themes), _users(rng, themes)
    impressions, funnel = _visits(rng, users, items)
    tables = {"items": items.table, "users": users.table, "events": impressions, "funnel": funnel}
    for name, table in tables.items():
        _write(folder / f"{name}.csv", table)


def _items(rng: np.random.Generator, themes: np.ndarray) -> Crowd:
    category = rng.integers(len(CATEGORIES), size=ITEMS)
    style, accent = rng.integers(len(STYLES), size=(2, ITEMS))
    looks = themes[len(CATEGORIES) + style] + 0.5 * themes[len(CATEGORIES) + accent]
    tastes = _unit(themes[category] + 0.7 * looks + 0.7 * rng.normal(size=(ITEMS, TASTES)))
    first_day = np.where(rng.random(ITEMS) < 0.25, rng.integers(1, DAYS, ITEMS), 0)
    price = rng.lognormal(2.5 + 0.1 * category, 0.7).round(2)
    picture = (tastes[:, :6] + 0.2 * rng.normal(size=(ITEMS, 6))).round(3)
    table = {
        "item_id": [f"i{n:04}" for n in range(ITEMS)],
        "title": [f"{STYLES[style[n]].title()} {GOODS[category[n]]} {n}" for n in range(ITEMS)],
        "category": CATEGORIES[category],
        "brand": [f"brand-{n}" for n in category * 6 + rng.integers(6, size=ITEMS)],
        "styles": ["|".join(sorted({*STYLES[[a, b]]})) for a, b in zip(style, accent, strict=True)],
        "price": price,
        "listed": (START + first_day * 86_400 * SECOND).astype("datetime64[D]"),
        "picture": [" ".join(map(str, row)) for row in picture],
    }
    return Crowd(table, tastes, first_day, rng.normal(size=ITEMS))


def _users(rng: np.random.Generator, themes: np.ndarray) -> Crowd:
    interests = rng.integers(len(CATEGORIES), size=(2, USERS))
    region, age = rng.integers(len(REGIONS), size=USERS), rng.integers(18, 75, USERS)
    outlook = themes[len(CATEGORIES) + region] + (age[:, None] - 45) / 20 * themes[-1]
    tastes = _unit(themes[interests].sum(0) + 0.5 * outlook + rng.normal(size=(USERS, TASTES)))
    first_day = np.where(rng.random(USERS) < 0.3, rng.integers(1, DAYS, USERS), 0)
    stated = ["|".join(sorted({*pair})) for pair in CATEGORIES[interests].T]
    table = {
        "user_id": [f"u{n:04}" for n in range(USERS)],
        "region": REGIONS[region],
        "age": np.where(rng.random(USERS) < 0.1, "", age.astype(str)),
        "interests": np.where(rng.random(USERS) < 0.5, "", stated),
        "joined": (START + first_day * 86_400 * SECOND).astype("datetime64[D]"),
        "bio": [f"Likes a good {good}" for good in GOODS[interests[0]]],
        "survey": [
            " ".join(map(str, row))
            for row in (tastes + rng.normal(size=tastes.shape))[:, :4].round(2)
        ],
    }
    return Crowd(table, tastes, first_day, rng.beta(1.2, 7, USERS))


def _visits(
    rng: np.random.Generator, users: Crowd, items: Crowd
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Each visit retrieves, ranks and shows a few items. Clicks and fashions shift the tastes."""
    cheapness = -np.log(items.table["price"] / np.median(items.table["price"]))
    tastes, appeal = users.tastes.copy(), items.strength.copy()
    owned = np.zeros((USERS, ITEMS), dtype=bool)
    days = []
    for day in range(DAYS):
        appeal = 0.98 * appeal + 0.2 * rng.normal(size=ITEMS)
        visitors = np.flatnonzero((rng.random(USERS) < users.strength) & (users.first_day <= day))
        scenario = (rng.random(len(visitors)) < 0.25).astype(int)
        liking = 7 * tastes[visitors] @ items.tastes.T + appeal + scenario[:, None] * cheapness
        liking[owned[visitors] | (items.first_day > day)] = -np.inf
        found = np.argsort(-liking - 1.3 * rng.gumbel(size=liking.shape))[:, :RETRIEVED]
        liking = np.take_along_axis(liking, found, 1)
        order = np.argsort(-liking - rng.normal(size=liking.shape))
        found, liking = np.take_along_axis(found, order, 1), np.take_along_axis(liking, order, 1)
        clicked = (liking + rng.logistic(size=liking.shape) > 7.5) & (np.arange(RETRIEVED) < SHOWN)
        owned[visitors[:, None], found] |= clicked
        pull = (items.tastes[found] * clicked[..., None]).sum(1)
        tastes[visitors] = _unit(tastes[visitors] + 0.15 * pull)
        second = day * 86_400 + rng.integers(80_000, size=len(visitors))
        place = np.arange(RETRIEVED)
        grid = [visitors[:, None], found, second[:, None], scenario[:, None], clicked, place]
        days.append(np.stack(np.broadcast_arrays(*grid)).reshape(len(grid), -1))
    rows = np.concatenate(days, axis=1)
    user, item, second, scenario, click, place = rows[:, np.argsort(rows[2], kind="stable")]
    shown = place < SHOWN
    keys = {
        "user_id": np.array(users.table["user_id"])[user],
        "item_id": np.array(items.table["item_id"])[item],
        "timestamp": START + (second + np.where(shown, 20 * place, 0)) * SECOND,
    }
    impressions = keys | {"scenario": SCENARIOS[scenario], "clicked": click}
    funnel = keys | {"dropped_by": np.where(place < RANKED, "ranker", "pre_ranker")}
    return (
        {name: column[shown] for name, column in impressions.items()},
        {name: column[~shown] for name, column in funnel.items()},
    )


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def _write(path: Path, table: Mapping[str, Any]) -> None:
    columns = [np.asarray(column).astype(str).tolist() for column in table.values()]
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([list(table), *zip(*columns, strict=True)])
