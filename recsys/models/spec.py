"""All that is needed to rebuild a model, as plain data."""

from typing import Annotated, Self

from pydantic import BaseModel, BeforeValidator, PlainSerializer

from recsys.data.dataset import Dataset
from recsys.data.transforms import Field
from recsys.models.config import ModelConfig

StoredConfig = Annotated[
    ModelConfig,
    BeforeValidator(lambda c: ModelConfig.stored(c) if isinstance(c, dict) else c),
    PlainSerializer(ModelConfig.dump),
]


class ModelSpec(BaseModel):
    """A model's config and the sizes of its tables."""

    config: StoredConfig
    """With no `auto` left."""
    item_fields: list[Field]
    user_fields: list[Field]
    context_fields: list[Field]
    item_rows: int
    user_rows: int
    """0 if the user tower has no id embedding."""
    figures: int = 0
    """Of engagement."""
    group_rows: int = 0
    event_types: int = 0
    """Rows of their embedding, or 0 if events have no type."""

    @classmethod
    def of(cls, config: ModelConfig, dataset: Dataset) -> Self:
        return cls(
            config=config,
            item_fields=dataset.items.features.fields,
            user_fields=dataset.users.features.fields,
            context_fields=dataset.contexts.fields,
            item_rows=int(dataset.items.id_rows.max()) + 1,
            user_rows=int(dataset.users.id_rows.max()) + 1 if config.user_id else 0,
            event_types=len(types) + 1 if (types := dataset.traits.event_types) else 0,
            figures=dataset.impressions.figures.shape[1] if dataset.impressions else 0,
        )
