"""The places of a root that a view leaves out, unless a policy line names something in them."""

import os
from collections.abc import Container

from cagework_core import contract
from cagework_core.paths import ancestors
from cagework_core.rootfs import RootFS


def private_places(root: bytes) -> set[bytes]:
    """Where the hidden directories really are, if symlinks lead there, and the caller's home wherever it is."""
    fs = RootFS(root)
    places = {fs.resolve(path).real for path in contract.HIDDEN}
    home = fs.resolve(os.environb.get(b"HOME", b"/"))
    if root == b"/" and home.mode and os.stat(home.host).st_uid == os.geteuid():  # A system account's may be /bin.
        places.add(home.real)
    return places - {b"/"}


def is_reached(path: bytes, tops: Container[bytes], private: Container[bytes]) -> bool:
    """Whether it is at or below one of the tops, with no private place between: `ro /srv` has no home in /srv."""
    return next((step in tops for step in (path, *ancestors(path)) if step in tops or step in private), False)
