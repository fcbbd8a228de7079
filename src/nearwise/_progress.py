"""Progress bars, drawn by tqdm."""

from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


def with_progress_bar(total: int | None, unit: str, call: Callable[..., T], *arguments: Any) -> T:
    """Call with one more argument: a function to which the core reports how many units are done."""
    try:
        from tqdm.auto import tqdm
    except ImportError as error:
        raise ImportError("progress=True needs tqdm: pip install tqdm") from error
    with tqdm(total=total, unit=unit) as bar:
        result = call(*arguments, lambda done: bar.update(done - bar.n))
        bar.update((total or bar.n) - bar.n)
    return result
