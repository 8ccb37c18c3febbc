"""Credentials that equal endpoints share, renewed on a thread before they expire."""

import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any, Generic, Protocol, TypeVar

from ..._concurrency.loading import finish_in_thread
from ..._values.updates import VendorError

_MARGIN = 300.0
_RECHECK = 300.0  # A key with no expiry may still be replaced in its file.
_PAUSE_AFTER_FAILURE = 30.0


class Expiring(Protocol):
    @property
    def expires(self) -> datetime | None: ...


T = TypeVar("T", bound=Expiring)


class Cached(Generic[T]):
    """Times are by the wall clock, which goes on while a laptop sleeps."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._outcome: T | VendorError | None = None
        self._lookups = 0
        self._renew_at = 0.0
        self._rejected: T | None = None
        self._logged_in_after: T | None = None

    async def get(self, find: Callable[[], T], log_in: Callable[[], None] | None = None) -> T:
        """`log_in` runs if `find` fails, or finds again the credential that was rejected."""
        if log_in:
            find = partial(self._find_or_log_in, find, log_in)
        outcome = self._outcome
        if outcome is None or isinstance(outcome, VendorError) or time.time() >= self._renew_at:
            outcome = await finish_in_thread(self._renew, find, self._lookups)
        if isinstance(outcome, VendorError):
            raise VendorError(outcome.kind, str(outcome))
        return outcome

    def reject(self) -> None:
        outcome, self._outcome = self._outcome, None
        if outcome is not None and not isinstance(outcome, VendorError):
            self._rejected = outcome

    def _find_or_log_in(self, find: Callable[[], T], log_in: Callable[[], None]) -> T:
        with suppress(VendorError):
            # Only once for each credential: it may be good, and merely lack a permission.
            if (found := find()) != self._rejected or found == self._logged_in_after:
                return found
            self._logged_in_after = found
        log_in()
        return find()

    def _renew(self, find: Callable[[], T], lookups_seen: int) -> T | VendorError:
        """Callers that wait together share one lookup, and its failure too."""
        with self._lock:
            outcome = self._outcome
            if outcome is None or self._lookups == lookups_seen:
                outcome = self._outcome = self._look_up(find, outcome)
                self._lookups += 1
            return outcome

    def _look_up(self, find: Callable[[], T], old: T | VendorError | None) -> T | VendorError:
        try:
            new = find()
        except VendorError as error:
            if old is None or isinstance(old, VendorError) or (left := _life_of(old)) <= 0:
                return error
            self._renew_at = time.time() + min(left, _PAUSE_AFTER_FAILURE)
            return old
        life = _life_of(new)
        self._renew_at = time.time() + (max(life - _MARGIN, life / 2) if new.expires else _RECHECK)
        return new


def _life_of(credential: Expiring) -> float:
    return credential.expires.timestamp() - time.time() if credential.expires else 0.0


# A list, because an endpoint can be compared but holds mappings, which have no hash.
_recent: deque[tuple[object, Cached[Any]]] = deque(maxlen=64)


def cache_of(endpoint: object) -> Cached[Any]:
    """Each task makes its login anew, so the cache cannot be a part of the endpoint."""
    for known, cached in list(_recent):
        if known == endpoint:
            return cached
    _recent.appendleft((endpoint, cached := Cached()))
    return cached


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_recent.clear)  # A lock may be held.
