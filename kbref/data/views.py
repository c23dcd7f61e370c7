"""A cache for the arrays that are worked out from a column. Of the very large ones, only the latest are kept."""

import threading
import weakref
from collections.abc import Callable
from typing import Any, TypeVar, final

import numpy as np

Array = TypeVar("Array", bound=np.ndarray | None)

# With fewer rows, all of a table's views fit beside it.
MANY_ROWS = 2_000_000
MOST_BYTES = 320 << 20

_large: dict[tuple["weakref.ref[Views]", str], tuple[int, int]] = {}  # each array's id and size, the latest last
_lock = threading.Lock()


@final
class Views:
    def __init__(self) -> None:
        self._arrays: dict[str, Any] = {}

    def get(self, key: str, make: Callable[[], Array]) -> Array:
        if (array := self._arrays.get(key, self)) is self:
            array = self._arrays[key] = make()
        # An array in Arrow's memory is the stored column itself.
        if array is not None and len(array) >= MANY_ROWS and array.flags.owndata:
            _note_use(self, key, array)
        return array


def _note_use(views: Views, key: str, array: np.ndarray) -> None:
    with _lock:
        _large.pop(latest := (weakref.ref(views), key), None)
        _large[latest] = id(array), array.nbytes
        sizes: dict[int, int] = {}  # several caches may hold one array
        for entry, (which, size) in reversed(list(_large.items())):
            owner = entry[0]()
            if owner and (not sizes or which in sizes or sum(sizes.values()) + size <= MOST_BYTES):
                sizes[which] = size
                continue
            del _large[entry]
            if owner:
                owner._arrays.pop(entry[1], None)
