import numpy as np
from nearwise._core.engine_points import PointSet
from numpy.typing import NDArray

def choose_seeds(source: PointSet, first: int, draws: NDArray[np.float64]) -> NDArray[np.int64]: ...
