"""The loop of a sweep: hand out recipes, and keep each result as it comes."""

import contextlib
import queue
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol

import cagework
from cagework.sweep.checker import Checker
from cagework.sweep.database import Database
from cagework.sweep.result import Result, Task, unchecked
from cagework_core.values.build import Build


class Pending(Protocol):
    """A future, of the standard library's kind or of Dask's."""

    def add_done_callback(self, callback: Callable[[Any], object], /) -> None: ...

    def result(self) -> Result: ...


Submit = Callable[[Task], Pending]


@contextlib.contextmanager
def on_this_host(jobs: int) -> Iterator[Submit]:
    # The client closes first. That ends the builds which an interruption left running, and so their threads.
    with ThreadPoolExecutor(jobs) as threads, cagework.connect() as client:
        checker = Checker(client)
        yield lambda task: threads.submit(checker.check, task)


def sweep(builds: Sequence[Build], submit: Submit, database: Database, jobs: int, fresh: bool) -> Iterator[Result]:
    """One result for each build, in the order in which they end. At most `jobs` are out at a time."""
    waiting = list(reversed(builds))
    out: dict[Pending, bytes] = {}
    ended: queue.SimpleQueue[Pending] = queue.SimpleQueue()
    while waiting or out:
        while waiting and len(out) < jobs:
            build = waiting.pop()
            future = submit(Task(build, None if fresh else database.previous(build.recipe)))
            out[future] = build.recipe
            future.add_done_callback(ended.put)
        future = ended.get()
        recipe = out.pop(future)
        try:
            result = future.result()
        except Exception as error:  # Whatever befell one recipe, the others go on.
            # It is not saved, since an earlier result may well hold still.
            cause = str(error).partition("\n")[0] or type(error).__name__
            yield unchecked(recipe, f"its check was lost: {cause}")
            continue
        if not result.reused:
            database.save(result)
        yield result
