"""Dividing users between the served release and a challenger."""

import asyncio
import hashlib
from pathlib import Path

from recsys.releases.store import find_release
from recsys.retrieval.requests import Request
from recsys.retrieval.scorers import MODEL, SIMILAR, TOGETHER
from recsys.serving.batcher import Answer, Batcher
from recsys.serving.live import Live


def draw_of(user_id: str) -> float:
    """Return a number from 0 to 1 by the id alone. The challenger gets those below its share.

    >>> round(draw_of("u0007"), 4)
    0.4173
    """
    return int.from_bytes(hashlib.sha256(user_id.encode()).digest()[:6]) / 2**48


class Arms:
    """The releases that a service answers from: one, or with a challenger two."""

    def __init__(self, path: Path, challenger: Path | None = None, share: float = 0.5) -> None:
        self.lives, self._share = [Live(path)], share if challenger else 0
        if challenger:
            is_sibling = find_release(challenger).parent == find_release(path).parent
            self.lives.append(Live(challenger, "" if is_sibling else "challenger/"))
        questions = MODEL, SIMILAR, TOGETHER
        self._batchers = [{q: Batcher(live, q) for q in questions} for live in self.lives]

    def ask(self, question: str, request: Request, user_id: str | None) -> asyncio.Future[Answer]:
        """A request that names no user goes to the served release."""
        is_challenged = bool(self._share and user_id and draw_of(user_id) < self._share)
        return self._batchers[is_challenged][question].submit(request)
