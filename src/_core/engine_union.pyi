from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from nearwise._core.engine_search import Searcher, _Floats, _Integers
from numpy.typing import NDArray

_Member: TypeAlias = tuple[Searcher, int | _Integers, NDArray[np.uint8] | None, int]

class UnionSearcher:
    handle: object
    def __init__(self, members: Sequence[_Member], next_number: int, gives_keys: bool = False) -> None: ...

def distances_of_keys(source: object, columns: int, keys: _Integers) -> _Floats: ...
