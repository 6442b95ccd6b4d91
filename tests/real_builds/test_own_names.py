"""A build can look up `localhost` and its own host name without debt, whichever resolver it uses."""

import pytest

from tests.real_builds.checks import assert_hermetic, check
from tests.support.apt import run
from tests.support.builds import write

LOOKUP = """
#include <netdb.h>
int main(int count, char **words) {
    struct addrinfo *found, six = {.ai_family = AF_INET6};
    getaddrinfo(words[1], 0, &six, &found);
    return getaddrinfo(words[1], 0, 0, &found) || found->ai_family != AF_INET;
}
"""


@pytest.mark.parametrize("compiler", ["gcc", "musl-gcc -static"])
def test_only_an_outside_name_is_an_attempt_on_dns(src, compiler):
    run(*compiler.split(), write(src / "lookup.c", LOOKUP), "-o", src / "lookup")
    assert_hermetic(check("./lookup localhost; ./lookup $(hostname)", src=src))
    assert check("./lookup example.invalid || true", src=src)["verdict"] == "impure"


def test_getent_and_hostname(src):
    found = check("getent hosts localhost cage 127.0.0.1; hostname -f; hostname -i", src=src)
    assert_hermetic(found)
    assert found["log"].split() == ["::1", "localhost", "::1", "cage", "127.0.0.1", "localhost", "cage", "127.0.1.1"]
