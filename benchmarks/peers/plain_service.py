"""The service that one would write by hand: FastAPI, eager PyTorch and a FAISS HNSW index.

It has the same model and seen filter as `recsys serve`, and its index is tuned to the same overlap.
"""

import os
from pathlib import Path

import faiss
import numpy as np
import torch
from fastapi import FastAPI
from pydantic import BaseModel

from recsys.models.encoder import user_arrays
from recsys.models.inference import user_inputs
from recsys.releases.files import load_release

folder = Path(os.environ["RELEASE"])
release = load_release(folder, for_writing=True)
known, vectors = release.data, torch.from_numpy(release.item_vectors)
index = faiss.read_index(str(folder / "index.faiss"))
index.hnsw.efSearch = int(os.environ["EF_SEARCH"])
rows = {user: row for row, user in enumerate(known.users.ids)}
app = FastAPI()


class Query(BaseModel):
    user_id: str
    k: int = 10


@app.get("/health")
def health():
    return {"status": "ok"}


@app.post("/recommend")
def recommend(query: Query):
    queries = known.queries(np.array([rows[query.user_id]]))
    arrays = user_arrays(queries, release.model.spec.config.max_length)
    with torch.no_grad():
        inputs = user_inputs({name: torch.from_numpy(array) for name, array in arrays.items()})
        user = release.model.users(inputs, vectors)
    seen = set(queries.histories.items.tolist())
    scores, items = index.search(np.append(user.numpy(), [[1]], axis=1), query.k + len(seen))
    pairs = zip(items[0].tolist(), scores[0].tolist(), strict=True)
    best = [(item, score) for item, score in pairs if item not in seen][: query.k]
    return {"items": [known.items.ids[item] for item, _ in best], "scores": [s for _, s in best]}
