"""Random runs of everything that changes a store, against a model of what must be served."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pytest
from helpers import cli, retrain, served_events, shop_log, shop_project, write_rows

from recsys import Retriever
from recsys.project.params_file import write_values
from recsys.releases.store import Store

HEADER, *ROWS = (row[:3] for row in shop_log(users=40, days=20))
VALUES = {"data.items": "items.csv", "data.item_features": {"kind": "category"}}
VALUES |= {"sources": ["recent_popularity", "item_knn"], "train.epochs": 1}


class Killed(BaseException):
    """Stands in for the end of the process. A real kill is tested beside the commands."""


@dataclass
class Machine:
    rng: np.random.Generator
    events: frozenset = frozenset(map(tuple, ROWS))
    added: frozenset = frozenset()
    exported: frozenset = events
    forgotten: set = field(default_factory=set)
    withdrawn: set = field(default_factory=set)
    releases: dict = field(default_factory=dict)
    """The events and added items of each release that was served or held."""
    held: list = field(default_factory=list)
    clock: int = ROWS[-1][2]

    def update(self, mode="incremental"):
        self.clock += 3600
        users = self.rng.choice(45, 8, replace=False)
        rows = {(f"u{user}", f"i0-{self.rng.integers(70)}", self.clock) for user in users}
        cli("update", mode, write_rows("new.csv", [HEADER, *sorted(rows)]))
        self.events |= rows

    def update_fully(self):
        self.update("full")

    def add(self):
        item = f"added{self.rng.integers(10**6)}"
        cli("add-items", write_rows("added.csv", [["item_id", "kind"], [item, "b"]]))
        self.added |= {item}

    def remove(self):
        user = str(self.rng.choice(sorted({event[0] for event in self.events} - self.forgotten)))
        item = f"staple{len(self.withdrawn)}"
        cli("remove", "--users", user, "--items", item)
        self.forgotten, self.withdrawn = self.forgotten | {user}, self.withdrawn | {item}

    def publish(self):
        """A retrain on an export that lags the updates. An experiment is promoted later."""
        self.exported |= {event for event in self.events if event[2] < self.clock}
        write_rows("log.csv", [HEADER, *sorted(self.exported)])
        write_values(Path(), {"seed": int(self.rng.integers(10**6))})
        with pytest.MonkeyPatch.context() as patch:
            if self.rng.random() < 0.4:
                patch.setenv("DVC_EXP_BASELINE_REV", "0")
            before = Retriever.load().name
            retrain()
        if Retriever.load().name == before:
            self.held.append((Store(Path("releases")).releases()[-1].name, self.exported))
        else:
            self.events |= self.exported

    def promote(self):
        if self.held and Path("releases", self.held[-1][0]).exists():
            number, exported = self.held.pop()
            cli("promote", number)
            self.events |= exported

    def roll_back(self):
        number = self.rng.choice([n for n in self.releases if Path("releases", n).exists()])
        cli("rollback", number)
        self.events, self.added = self.releases[number]

    def prune(self):
        cli("prune", "--keep", self.rng.integers(1, 4))

    def kill(self):
        """Stop a command before one of its renames, and run it again."""
        command, left = self.rng.choice([self.update, self.add]), [self.rng.integers(3)]
        state, rename = replace(self), os.rename

        def dying(source, target):
            if "releases" in str(source) and (left.append(left.pop() - 1) or left[0] < 0):
                raise Killed
            rename(source, target)

        with pytest.MonkeyPatch.context() as patch, pytest.raises(Killed):
            patch.setattr(os, "rename", dying)
            patch.setattr(os, "replace", dying)
            command()
        state.check()
        command()

    def check(self):
        served = Retriever.load()
        assert served_events() == sorted(e for e in self.events if e[0] not in self.forgotten)
        assert not self.forgotten & set(served.data.users.ids)
        assert set(served.recommend(k=1000, where={"kind": "b"}).items) == {"known", *self.added}
        assert not self.withdrawn & set(served.recommend(k=1000).items)
        self.releases[served.name] = self.events, self.added


@pytest.mark.parametrize("seed", range(3))
def test_no_event_or_edit_is_lost_and_no_forgotten_user_returns(tmp_path, monkeypatch, seed):
    monkeypatch.chdir(shop_project(tmp_path, [HEADER, *ROWS], VALUES))
    write_rows("items.csv", [["item_id", "kind"], ["staple0", "a"], ["known", "b"]])
    retrain()
    machine = Machine(np.random.default_rng(seed))
    machine.check()
    steps = ["update", "update_fully", "add", "remove", "publish", "promote", "roll_back"]
    for step in machine.rng.permutation([*steps, "prune", "kill"] * 3):
        print(step)
        getattr(machine, step)()
        machine.check()
