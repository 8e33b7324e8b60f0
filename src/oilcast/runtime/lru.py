"""A bounded cache in memory."""

import threading
from collections.abc import Callable, Hashable


class LruCache[Value]:
    """Drops the least recently used value. Threads may share it, and may then compute one value twice."""

    def __init__(self, max_size: int) -> None:
        self._max_size, self._lock = max_size, threading.Lock()
        self._values: dict[Hashable, Value] = {}  # the most recently used is last

    def get_value(self, key: Hashable) -> Value | None:
        if (value := self._values.get(key)) is not None:
            self.set_value(key, value)
        return value

    def set_value(self, key: Hashable, value: Value) -> None:
        with self._lock:
            self._values.pop(key, None)
            self._values[key] = value
            if len(self._values) > self._max_size:
                del self._values[next(iter(self._values))]

    def get_or_compute(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        if (value := self.get_value(key)) is None:
            self.set_value(key, value := compute())
        return value
