"""The policies of recent requests, kept because most requests repeat a few sets of rules."""

import time
from functools import lru_cache, partial

from recsys.blend.policy import Policy
from recsys.blend.rules import Rules
from recsys.data.histories import SECOND
from recsys.data.serving_data import ServingData
from recsys.retrieval.requests import ListRequest
from recsys.sources.ranking import Allowed

KEPT = 16
SHARED = {"where", "max_per", "boost", "new_items", "allow"}
"""The fields that a policy rests on. A request's `deny` is its own, like the items that it saw."""
NO_RULES = "{}"


def policy_key(request: ListRequest) -> str:
    """Return a text that is the same for requests with the same policy."""
    if request.allow is None and request.new_items is None and request.are_empty:
        return NO_RULES
    return request.model_dump_json(include=SHARED, by_alias=True, exclude_defaults=True)


class Policies:
    """Gives each request the policy of its rules, over a release's defaults."""

    def __init__(self, defaults: Rules, data: ServingData) -> None:
        self._depends_on_time = data.listed_from is not None or " ago" in str(defaults.plain())
        # The cache must not refer to this object, or a replaced release would never be freed.
        self._made = lru_cache(KEPT)(partial(_policy, defaults, data))

    def of(self, key: str = NO_RULES) -> Policy:
        """Return the policy of the requests that have this `policy_key`."""
        depends_on_time = self._depends_on_time or " ago" in key
        return self._made(key, time.time_ns() // SECOND if depends_on_time else 0)


def _policy(defaults: Rules, data: ServingData, key: str, now: int) -> Policy:
    request, allowed = ListRequest.model_validate_json(key), Allowed(data.recommendable())
    if request.allow is not None:
        allowed = allowed.among(data.items.positions_of(request.allow))
    return Policy.of(request.over(defaults), data, allowed, now)
