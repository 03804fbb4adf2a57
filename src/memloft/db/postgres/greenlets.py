"""Runs synchronous code on the event loop, suspending it whenever it waits."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from greenlet import getcurrent, greenlet

type _Outcome = tuple[Any, BaseException | None]  # a function's result, or its exception

_MAX_IDLE_GREENLETS = 256


class GreenletRunner:
    """For one thread. It reuses its greenlets, since a new one must allocate a Python stack."""

    def __init__(self) -> None:
        self._idle_greenlets: list[greenlet] = []

    async def run_function[T](self, function: Callable[[], T]) -> T:
        """Call `function`, which may call `wait_for`."""
        if self._idle_greenlets:
            worker = self._idle_greenlets.pop()
        else:
            worker = greenlet(_run_functions)
            worker.switch()
        message = worker.switch([function])
        while type(message) is not list:
            try:
                value = await message
            except BaseException as error:
                message = worker.throw(error)
            else:
                message = worker.switch(value)
        if len(self._idle_greenlets) < _MAX_IDLE_GREENLETS:
            self._idle_greenlets.append(worker)
        result, failure = message.pop()
        if failure:
            raise failure
        return result  # type: ignore[no-any-return]


def _run_functions() -> None:
    """Messages are passed in lists that the receiver empties, so that an idle greenlet retains no memory's content."""
    outcomes: list[_Outcome] = []
    while True:
        functions = _switch_to_loop(outcomes)
        outcomes.append(_call_function(functions.pop()))


def _call_function(function: Callable[[], Any]) -> _Outcome:
    try:
        return function(), None
    except (Exception, asyncio.CancelledError) as error:
        return None, error


def _switch_to_loop(message: object) -> Any:
    return getcurrent().parent.switch(message)


def wait_for[T](awaitable: Awaitable[T]) -> T:
    """The `await` of a function that a `GreenletRunner` runs."""
    return _switch_to_loop(awaitable)  # type: ignore[no-any-return]


def wait_in_greenlet(descriptor: int, for_writing: bool, timeout_seconds: float | None) -> bool:
    """A `SocketWaiter` for a function that a `GreenletRunner` runs."""
    loop = asyncio.get_running_loop()
    is_ready: asyncio.Future[bool] = loop.create_future()

    def set_result(result: bool) -> None:
        if not is_ready.done():
            is_ready.set_result(result)

    loop.add_reader(descriptor, set_result, True)
    if for_writing:
        loop.add_writer(descriptor, set_result, True)
    timer = None if timeout_seconds is None else loop.call_later(timeout_seconds, set_result, False)
    try:
        return wait_for(is_ready)
    finally:
        loop.remove_reader(descriptor)
        if for_writing:
            loop.remove_writer(descriptor)
        if timer:
            timer.cancel()
