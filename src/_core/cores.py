"""How many threads a call may use."""

import functools
import math
import os

_LIMITING_VARIABLES = ("NEARWISE_NUM_THREADS", "OMP_NUM_THREADS")


@functools.cache
def _container_quota() -> int | None:
    try:
        with open("/sys/fs/cgroup/cpu.max", "rb") as file:
            quota, period = file.read().split()
        return math.ceil(int(quota) / int(period))
    except (OSError, ValueError):  # no control group, or a quota of "max"
        return None


def usable_cores() -> int:
    """The cores that this process may run on, within its container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, _container_quota() or cores)


def thread_count(n_jobs: int | None) -> int:
    """Read ``n_jobs`` as joblib does. More threads than cores would only get in each other's way."""
    cores = usable_cores()
    if n_jobs is not None:
        return min(n_jobs, cores) if n_jobs > 0 else max(cores + 1 + n_jobs, 1)
    for name in _LIMITING_VARIABLES:
        limit = os.environ.get(name, "").partition(",")[0].strip()  # OpenMP allows a list
        if limit.isdecimal() and int(limit) > 0:
            return min(int(limit), cores)
    return cores
