import pytest

from tests.policy.roots import attribute, build, derive, readable, refusal
from tests.support import musl_root

LOADER = f"/{musl_root.LOADER}"


@pytest.fixture(scope="module")
def root():
    return musl_root.build()


def test_the_default_base_is_the_shell_and_its_loader(root):
    assert readable(derive(root, base="")) == {"/bin/busybox", LOADER}


def test_a_package_brings_what_provides_its_needs(root):
    library = str((root / "usr/lib/libz.so.1").resolve()).removeprefix(str(root))
    assert readable(derive(root, "zlib-dev")) == {"/usr/include/zlib.h", "/usr/include/zconf.h", library, LOADER}
    assert readable(derive(root, "so:libz.so.1")) == {library, LOADER}


def test_owners(root):
    paths = ("/usr/include/zlib.h", "/bin/busybox", "/etc/motd", "/etc/apk/world")
    assert [attribute(build(root), path).provider for path in paths] == ["zlib-dev", "busybox", "alpine-baselayout", ""]


def test_what_is_missing_is_an_error(root):
    assert refusal(root, "make").endswith("apk add make")
    assert "needs a dpkg database" in refusal(root, base="essential")


def test_a_clean_room_keeps_the_applets_and_drops_the_link_of_an_undeclared_package(root):
    present = derive(root, "zlib", base="shell", clean_room=True).view.present
    assert {b"/bin/sh", b"/bin/ls", b"/usr/lib/libz.so.1"} <= set(present)
    assert b"/usr/lib/libz.so" not in present
