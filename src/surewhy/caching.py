"""Keep what is dear to compute, in objects that threads share and that pickle."""

from collections.abc import Callable, Hashable
from threading import RLock
from typing import Any, Generic, TypeAlias, TypeVar

_Value = TypeVar("_Value")


class Cache(Generic[_Value]):
    """The `size` values used last. Threads that ask for a missing one wait until the first has made it."""

    def __init__(self, size: int, values: dict[Hashable, _Value] | None = None) -> None:
        self._size, self._values, self._lock = size, values or {}, RLock()

    def get(self, key: Hashable, compute: Callable[[], _Value]) -> _Value:
        with self._lock:
            value = self._values[key] = self._values.pop(key) if key in self._values else compute()
            if len(self._values) > self._size:
                del self._values[next(iter(self._values))]
            return value

    def items(self) -> list[tuple[Any, _Value]]:
        with self._lock:
            return list(self._values.items())

    def __reduce__(self) -> tuple[Any, ...]:
        return Cache, (self._size, dict(self.items()))


# Gives the value under a key, which the function computes only the first time.
Kept: TypeAlias = Callable[[Hashable, Callable[[], Any]], Any]
