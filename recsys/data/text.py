"""Text as vectors from a pretrained sentence-transformers model."""

import logging
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from recsys.common.digests import json_digest
from recsys.common.errors import ConfigError
from recsys.common.storage import replacing

logger = logging.getLogger(__name__)
TEXT_CACHE = Path("artifacts/text")
TextEncoder = Callable[[str, list[str | None]], list[Any]]
"""From a model's name and texts to a vector, or None, for each."""


def encode_texts(model: str, texts: list[str | None]) -> list[Any]:
    """Return the model's vector for each text, and None for an empty one."""
    distinct = sorted({text for text in texts if text})
    vectors = dict(zip(distinct, _load(model).encode(distinct), strict=True)) if distinct else {}
    return [vectors.get(text or "") for text in texts]


def encode_cached(folder: Path, model: str, texts: list[str | None]) -> list[Any]:
    """As `encode_texts`, but the model runs only on texts that it has not been given before."""
    path = folder / f"{json_digest(model)}.parquet"
    known: dict[str | None, Any] = {}
    if path.exists():
        stored = pq.read_table(path)
        vectors = stored["vector"].to_numpy(zero_copy_only=False)
        known = dict(zip(stored["text"].to_pylist(), vectors, strict=True))
    if new := list({text for text in texts if text} - set(known)):
        logger.info("Encoding %d texts with %s", len(new), model)
        known |= zip(new, encode_texts(model, list(new)), strict=True)
        with replacing(path) as scratch:
            pq.write_table(pa.table({"text": list(known), "vector": list(known.values())}), scratch)
    return [known.get(text) for text in texts]


@cache
def _load(model: str) -> Any:
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError:
        raise ConfigError(
            f"The text encoder {model} needs the `text` extra: pip install sentence-transformers"
        ) from None
    try:
        return SentenceTransformer(model)
    except (OSError, ValueError) as error:
        raise ConfigError(f"Cannot load the text encoder {model}: {error}") from None
