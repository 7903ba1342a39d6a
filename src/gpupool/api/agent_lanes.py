"""Hands agents' messages to a thread in batches. Waking one for each costs more than taking the message."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

_Message = TypeVar("_Message")
_Receipt = TypeVar("_Receipt")

_GAP_S_A_NODE = 1 / 20_000
_LONGEST_GAP_S = 0.04
"""Between batches. A few nodes' messages do not wait at all."""


class Lane(Generic[_Message, _Receipt]):
    """For one kind of message, so that those which wait for the pool's lock or the disk hold up no others."""

    def __init__(self, take_all: Callable[[Sequence[tuple[str, _Message]]], Sequence[_Receipt]]) -> None:
        """`take_all` must bear being given a message again."""
        self._take_all = take_all
        self._nodes: set[str] = set()
        self._waiting: list[tuple[tuple[str, _Message], asyncio.Future[_Receipt]]] = []
        self._driver: asyncio.Task[None] | None = None

    def take(self, node: str, message: _Message) -> asyncio.Future[_Receipt]:
        answer: asyncio.Future[_Receipt] = asyncio.get_running_loop().create_future()
        self._nodes.add(node)
        self._waiting.append(((node, message), answer))
        if self._driver is None or self._driver.done():
            self._driver = asyncio.create_task(self._drive())
        return answer

    async def _drive(self) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting, []
            outcomes = await asyncio.to_thread(self._outcomes, [sent for sent, _ in batch])
            for (_, answer), outcome in zip(batch, outcomes, strict=True):
                if answer.cancelled():
                    continue
                if isinstance(outcome, Exception):
                    answer.set_exception(outcome)
                else:
                    answer.set_result(outcome)
            await asyncio.sleep(min(len(self._nodes) * _GAP_S_A_NODE, _LONGEST_GAP_S))

    def _outcomes(self, batch: Sequence[tuple[str, _Message]]) -> Sequence[_Receipt | Exception]:
        """One node's bad message fails no other's."""
        try:
            return self._take_all(batch)
        except Exception as error:
            return [error] if len(batch) == 1 else [self._outcomes([sent])[0] for sent in batch]
