"""From an interaction log to a measured, served two-tower retrieval index."""

import os
from typing import TYPE_CHECKING, Any

from recsys.common.version import VERSION

if TYPE_CHECKING:
    from recsys.notebook import fit
    from recsys.retrieval.retriever import Retriever

__all__ = ["Retriever", "fit"]
__version__ = VERSION

# OpenMP's idle threads spin so long by default that two trainings on the same cores run many times
# slower than one after the other. It reads this when torch is first imported.
os.environ.setdefault("GOMP_SPINCOUNT", "3000")


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `recsys --help` does not load torch.
    if name == "Retriever":
        from recsys.retrieval.retriever import Retriever

        return Retriever
    if name == "fit":
        from recsys.notebook import fit

        return fit
    raise AttributeError(f"module 'recsys' has no attribute {name!r}")
