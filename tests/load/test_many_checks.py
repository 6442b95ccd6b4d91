"""Many checks at once, through one set of services."""

import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.load.leftovers import open_watches
from tests.support.processes import children, eventually

AT_ONCE = 32


@pytest.mark.parametrize("checks", [64, pytest.param(1000, marks=[pytest.mark.slow, pytest.mark.timeout(1800)])])
def test_every_verdict_is_right(services, client, src, outside, checks):
    """Each odd build reads a forbidden file of its own, a number of times of its own, and all exit with 0."""
    launcher = services.pid_of("launcher")
    ready_cages = set(children(launcher))

    def check(number):
        (secret := outside / str(number)).touch()
        reads = number % 2 * (1 + number % 7)
        log = bytearray()
        build = f"echo {number}; " + f"cat {secret} 2>/dev/null; " * reads + "true"
        report = client.check(["sh", "-c", build], output=log.extend)
        debt = [(finding.path, finding.count) for finding in report.denials if finding.kind != "expected"]
        right = ("impure", [(bytes(secret), reads)]) if reads else ("hermetic", [])
        return report.verdict if (report.verdict, debt, log) == (*right, b"%d\n" % number) else repr((number, report))

    assert check(0) == "hermetic"
    descriptors, watches = len(os.listdir(f"/proc/{launcher}/fd")), open_watches(client)
    with ThreadPoolExecutor(AT_ONCE) as pool:
        assert Counter(pool.map(check, range(checks))) == {"hermetic": checks // 2, "impure": checks // 2}
    eventually(lambda: set(children(launcher)) <= ready_cages)
    assert len(os.listdir(f"/proc/{launcher}/fd")) <= descriptors
    assert open_watches(client) <= watches
