"""Transfer between two simulated shops, whose users have the same taste in both."""

import numpy as np
import pytest
from helpers import config_of, from_files, trained_release, write_rows

from recsys import Retriever
from recsys.common.digests import file_digest
from recsys.common.errors import DataError
from recsys.data.dataset import Part
from recsys.data.presets.converters import amazon_cdr, citeulike
from recsys.evaluation.evaluate import measure_model
from recsys.project import fingerprints
from recsys.training.fit import fit

TIMED = {"time_column": "timestamp"}
LONGER = {"train.epochs": 6, "train.batch_size": 128}


def shop(path, users, start, late=()):
    """User n likes the items of taste n % 5. The rows of `late` come after all the others."""
    rng = np.random.default_rng(start)
    rows = [
        [f"u{user}", f"{path.stem}{user % 5}-{item}", start + int(rng.integers(1000))]
        for user in users
        for item in rng.choice(20, 6, replace=False)
    ]
    rows += [[user, item, start + 10**6] for user, item in late]
    write_rows(path, [["user_id", "item_id", "timestamp"], *rows])


def source_release(folder, start=10**9, late=()):
    shop(folder / "old.csv", range(320), start, late)
    dataset = from_files(folder, "old.csv", **TIMED).dataset
    release = trained_release(dataset, LONGER)[0]
    release.notes = {"trained_to": dataset.trained_to}
    release.save(folder / "source")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("transfer")
    source_release(folder)
    shop(folder / "new.csv", range(300), 10**9 + 5000)
    return folder


@pytest.mark.parametrize("mapper", [0, 8])
def test_users_who_are_new_here_get_what_suits_them(folder, mapper):
    config, recalls = config_of(LONGER | {"model.mapper": mapper}), []
    for transfer in (None, "source"):
        dataset = from_files(folder, "new.csv", "users", transfer=transfer, **TIMED).dataset
        found = measure_model(
            fit(dataset, config.recipe).model, dataset, Part.TEST, config.evaluate
        )
        recalls.append(found.overall["recall@20"])
    assert recalls[0] < 0.4 and recalls[1] > 0.8


def test_a_user_of_the_source_alone_is_served_and_can_be_forgotten(folder):
    dataset = from_files(folder, "new.csv", transfer="source", **TIMED).dataset
    retriever = Retriever(trained_release(dataset, LONGER)[0])
    answer = retriever.recommend("u313")
    assert answer.source == "model" and sum(item.startswith("new3") for item in answer.items) >= 8
    assert retriever.recommend("u313", profile={}).items == answer.items
    assert retriever.recommend("stranger").source == "popular"
    [row] = dataset.users.find(["u313"])
    assert not retriever.without(users=["u313"]).data.users.features.vectors[row].any()


def test_the_source_respects_the_cutoff(folder, tmp_path):
    def vectors():
        found = from_files(tmp_path, str(folder / "new.csv"), transfer="source", **TIMED)
        return found.dataset.users.features.vectors[found.dataset.users.find(["u1", "u2"])]

    source_release(tmp_path, late=[("u1", "old0-1")])
    expected = vectors()
    source_release(tmp_path, late=[("u1", "old4-2")])
    assert expected.any() and (vectors() == expected).all()
    source_release(tmp_path, start=10**9 + 5500)
    with pytest.raises(DataError, match="was trained on events up to 2001"):
        vectors()


def test_citeulike_lines_become_ids(tmp_path):
    (tmp_path / "users.dat").write_text("2 0 1\n1 1\n")
    (tmp_path / "item-tag.dat").write_text("0\n2 7 9\n")
    citeulike(tmp_path, tmp_path)
    assert (tmp_path / "events.csv").read_text().split() == ["user_id,item_id", "0,0", "0,1", "1,1"]
    assert (tmp_path / "items.csv").read_text().split() == ["item_id,tags", "0,", "1,7|9"]


def test_amazon_loses_its_twins_and_its_accidental_users(tmp_path):
    twins = {
        "cloth_sport": "1 5\n2 5\n3 5\n1 6\n9900 6\n",
        "sport_cloth": "1 8\n2 8\n3 8\n1 9\n9900 9\n",
    }
    for name, training in twins.items():
        (tmp_path / name).mkdir()
        for part, text in {"train": training, "valid": "4 5\n4 8\n", "test": "4 6\n"}.items():
            (tmp_path / name / f"{part}.txt").write_text(text)
    amazon_cdr(tmp_path, tmp_path)
    assert (tmp_path / "cloth/train.csv").read_text().split()[1:] == ["1,6", "cloth-9900,6"]
    assert (tmp_path / "sport/valid.csv").read_text().split()[1:] == ["4,5"]


@pytest.mark.parametrize("transfer", [None, "source"])
def test_an_upgrade_of_the_towers_prepares_again_only_with_transfer(folder, monkeypatch, transfer):
    config = config_of({"data.transfer": transfer and str(folder / transfer)})
    before = fingerprints.data_fingerprint(config)
    monkeypatch.setattr(fingerprints, "code_digest", fingerprints.code_digest.__wrapped__)
    monkeypatch.setattr(
        fingerprints, "file_digest", lambda file: file_digest(file) * (1 + (file.stem == "towers"))
    )
    assert (fingerprints.data_fingerprint(config) != before) == bool(transfer)
