"""Threads that come while a transaction is under way share the next one, and its one wait for the disk."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Generic, TypeVar

_Item = TypeVar("_Item")
_Outcome = TypeVar("_Outcome")


class GroupCommit(Generic[_Item, _Outcome]):
    def __init__(self, save: Callable[[list[_Item]], _Outcome]) -> None:
        self._save = save
        self._saving, self._joining = threading.Lock(), threading.Lock()
        self._items: list[_Item] = []
        self._outcome: Future[_Outcome] = Future()

    def join(self, item: _Item) -> tuple[_Outcome, int]:
        """What `save` returned, and the item's place in its batch. Each thread raises what it raised."""
        with self._joining:
            outcome, place = self._outcome, len(self._items)
            self._items.append(item)
        if place == 0:
            with self._saving:
                self._lead()
        return outcome.result(), place

    def _lead(self) -> None:
        with self._joining:
            items, outcome = self._items, self._outcome
            self._items, self._outcome = [], Future()
        try:
            outcome.set_result(self._save(items))
        except BaseException as error:
            outcome.set_exception(error)
