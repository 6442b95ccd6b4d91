"""A sweep's own cost for each recipe, from 10 recipes to 1,000. The builds are `true`, so all of the time is ours."""

import contextlib
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import Figure
from cagework.builds import make_build
from cagework.sweep import page, text
from cagework.sweep.database import Database
from cagework.sweep.result import Task
from cagework.sweep.run import on_this_host, sweep
from cagework.sweep.summary import summarize
from cagework_core.values.build import Build
from tests.support import musl_root

FEW, MANY, JOBS, ROUNDS = 10, 1000, 2, 3


def recipes(folder: Path, number: int) -> list[Build]:
    """Every other one has debt, so that the ranking has work."""
    (folder / "source").mkdir()
    for index in range(number):
        script = "cat /etc/motd || true" if index % 2 else "true"
        (folder / f"{index}.toml").write_text(f'[source]\npath = "source"\n[build]\nscript = "{script}"\n')
    root = musl_root.build()
    return [make_build(recipe=folder / f"{index}.toml", root=root) for index in range(number)]


def per_recipe(builds: list[Build], file: Path, reused: bool) -> float:
    """Without the start of the services, which would flatter the larger sweep."""
    with contextlib.closing(Database(str(file))) as database, on_this_host(JOBS) as submit:
        submit(Task(builds[0])).result()
        start = time.perf_counter()
        summary = summarize(list(sweep(builds, submit, database, JOBS, fresh=not reused)))
        text.render(summary, "json", color=False)
        page.render(summary)
        seconds = time.perf_counter() - start
    if summary.judged != len(builds) or any(result.reused != reused for result in summary.results):
        raise RuntimeError(f"the sweep did not do what is measured: {text.tally(summary)}")
    return seconds / len(builds)


def run() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as scratch:
        builds, file = recipes(Path(scratch), MANY), Path(scratch, "sweep.sqlite")
        for reused, what in ((False, "built"), (True, "reused")):
            rounds = [[per_recipe(some, file, reused) for some in (builds, builds[:FEW])] for _ in range(ROUNDS)]
            many, few = zip(*rounds, strict=True)
            yield Figure(
                f"A recipe {what}, in a sweep of {MANY:,}", many, "s", f"in a sweep of {FEW}", few, at_most=1.25
            )
