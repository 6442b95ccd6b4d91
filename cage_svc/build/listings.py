"""Whether a directory that one rule grants still holds just what the policy service saw in it."""

import os

from cagework_core.linux import mounts
from cagework_core.stamps import listing_stamp
from cagework_core.values.build import Listed


class Listings:
    def __init__(self, listed: Listed, root: bytes) -> None:
        """It looks at the root itself, since an overlay shows the times of its top layer alone."""
        self._listed = listed
        top = os.open(root, os.O_PATH)
        self._root = mounts.copy_tree(top)  # The mounts below the original fall off it when the view is entered.
        os.close(top)

    def find_change(self) -> bytes:
        for directory, stamp in zip(*self._listed, strict=True):
            try:
                if listing_stamp(directory.lstrip(b"/"), self._root) != stamp:
                    return directory
            except OSError:
                return directory
        return b""
