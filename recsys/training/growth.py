"""Making room in a model, and in its optimiser, for ids and feature values that are new."""

from typing import Any

import numpy as np

from recsys.common.storage import Columns
from recsys.data.dataset import UNKNOWN, Dataset
from recsys.data.features import moved_tokens
from recsys.data.serving_data import ServingData
from recsys.models.fields import tables_left_empty
from recsys.models.towers import TwoTower


def grown(model: TwoTower, state: Columns, data: ServingData | Dataset) -> tuple[TwoTower, Columns]:
    """Copies in which every old row keeps its values. A new id starts as the unknown one."""
    old = model.spec
    spec = old.model_copy()
    spec.item_fields, spec.user_fields = data.items.features.fields, data.users.features.fields
    spec.context_fields = (data.contexts if isinstance(data, Dataset) else data.no_context).fields
    spec.item_rows = max(old.item_rows, int(data.items.id_rows.max()) + 1)
    spec.user_rows = old.user_rows and max(old.user_rows, int(data.users.id_rows.max()) + 1)
    item_tokens = moved_tokens(old.item_fields, spec.item_fields)
    item_vectors = np.arange(sum(f.width for f in spec.item_fields)) + sum(
        f.size for f in spec.item_fields
    )
    moves = {
        "items.fields.tokens.weight": item_tokens,
        "items.content_prior.tokens.weight": item_tokens,
        "items.engagement.coefficients": np.append(item_tokens, item_vectors),
        "users.profile.tokens.weight": moved_tokens(old.user_fields, spec.user_fields),
        "users.context.tokens.weight": moved_tokens(old.context_fields, spec.context_fields),
    }
    with tables_left_empty():
        larger, weights = TwoTower(spec), model.state_dict()
    moved = {}
    for name, table in larger.state_dict().items():
        before = weights[name].cpu()
        rows: Any = moves.get(name, slice(len(before)))
        if name not in moves:
            table[len(before) :] = before[UNKNOWN]
        table[rows] = before
        for key in {f"{name}/mean", f"{name}/square"} & set(state):
            moved[key] = np.zeros(table.shape, dtype=np.float32)
            moved[key][rows] = state[key]
    return larger.eval(), {key: a.copy() for key, a in state.items() if key not in moved} | moved
