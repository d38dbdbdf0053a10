"""Enter a context manager without knowing whether it is a plain or an async one."""

from collections.abc import Callable
from typing import Any

from .blocking import await_if_needed, run_inline


def is_async_only(manager: object) -> bool:
    return not hasattr(manager, "__enter__")


class EitherContext:
    """Wraps a plain or async context manager, and works with both `with` and `async with`.

    Args:
        afterwards: Is called once the block has been left, or could not be entered.
    """

    def __init__(self, manager: Any, afterwards: Callable[[], None] | None = None) -> None:
        self._manager = manager
        self._afterwards = afterwards

    async def __aenter__(self) -> Any:
        try:
            if is_async_only(self._manager):
                return await await_if_needed(self._manager.__aenter__())
            return self._manager.__enter__()
        except BaseException:
            self._finish()
            raise

    async def __aexit__(self, *error: Any) -> Any:
        try:
            if is_async_only(self._manager):
                return await await_if_needed(self._manager.__aexit__(*error))
            return self._manager.__exit__(*error)
        finally:
            self._finish()

    def __enter__(self) -> Any:
        if is_async_only(self._manager):
            from .threads import on_background_loop  # which imports asyncio

            if on_background_loop():  # it would be entered on a loop that ends straight away
                self._finish()
                raise TypeError("this world opens asynchronously, so use `async with` here")
        return run_inline(self.__aenter__())

    def __exit__(self, *error: Any) -> Any:
        return run_inline(self.__aexit__(*error))

    def _finish(self) -> None:
        if self._afterwards:
            self._afterwards()
