"""User vectors from another scenario's release. They are data, so no gradient returns to it."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from recsys.common.errors import DataError
from recsys.data.dataset import NEVER, Dataset, Part
from recsys.data.features import Features
from recsys.data.reading.declaration import DataConfig
from recsys.data.splits import held_out_from
from recsys.data.transforms import TRANSFER, Field
from recsys.releases.edits import FORGOTTEN
from recsys.releases.files import load_release


class DataWithTransfer(DataConfig):
    """A `data` section that names a release to take user vectors from."""

    def open_transfer(self, project: Path) -> UserVectors:
        return UserVectors(project / Path(str(self.transfer)).expanduser())


class UserVectors:
    """The vectors that another scenario's release gives its users."""

    def __init__(self, path: Path) -> None:
        self._path, self._release = path, load_release(path)
        data = self._release.data
        active = np.flatnonzero(data.histories.lengths).tolist()
        self.ids = [id_ for user in active if (id_ := data.users.ids[user]) != FORGOTTEN]

    def joined_to(self, dataset: Dataset) -> tuple[Features, dict[str, int]]:
        """The dataset's user features with the source's vector last, and how many users have one.

        A vector rests only on source events from before the user's held-out ones.
        """
        data = self._release.data
        rows = data.users.find(dataset.users.ids)
        shared = np.flatnonzero(rows >= 0)
        cutoffs = np.full(len(dataset.users), NEVER)
        if dataset.traits.timed and data.traits.timed:
            self._refuse_later_weights(dataset)
            # A user who is held out whole arrives with their first event.
            firsts = np.append(dataset.events.times, NEVER)[dataset.events.offsets[:-1]]
            cutoffs = held_out_from(dataset, Part.VALIDATION)
            cutoffs = np.where(cutoffs == -NEVER, firsts, cutoffs)
        queries = data.queries(rows[shared])
        past = queries.histories
        queries = replace(queries, histories=past.where(past.times < cutoffs[shared][past.owners]))
        informed = np.flatnonzero(queries.histories.lengths)
        trained = np.count_nonzero(dataset.users.id_rows[shared[informed]])
        if not trained:
            raise DataError(
                f"data.transfer: no user with a training event has an earlier one in {self._path}. "
                f"Its ids look like {self.ids[:3]}."
            )
        encoder, items = self._release.encoder, self._release.item_vectors
        vectors = encoder.users(queries.take(informed), items)[:, :-1]
        column: list[np.ndarray | None] = [None] * len(dataset.users)
        for user, vector in zip(shared[informed].tolist(), vectors, strict=True):
            column[user] = vector
        field = Field(name=TRANSFER, kind="vector", width=vectors.shape[1], transferred=True)
        transferred = Features.encode([field], {TRANSFER: column}, len(column))
        report = {"users_with_a_vector": len(informed), "of_them_in_training": int(trained)}
        return dataset.users.features.beside(transferred), report

    def _refuse_later_weights(self, dataset: Dataset) -> None:
        notes, times = self._release.notes, self._release.data.histories.times
        trained_to = notes.get("updated_to", notes.get("trained_to", int(times.max())))
        if dataset.traits.cutoffs and trained_to >= dataset.traits.cutoffs[0]:
            source, own = np.array([trained_to, dataset.traits.cutoffs[0]], dtype="datetime64[ns]")
            raise DataError(
                f"data.transfer: {self._path} was trained on events up to {source}, and this "
                f"project's validation begins at {own}. Name the source's artifacts/validation, "
                "or train it on earlier events only, with data.filters or a larger split.test."
            )
