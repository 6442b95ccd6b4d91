"""`cagework.confine`"""

import os
import sys
from collections.abc import Iterable, Mapping

from cage_svc import api as cage
from cagework.builds import Name
from cagework.profiles import make_request
from cagework_core.errors import BadInput
from policy_svc.api import remember, resolve_profile


def confine(
    profile: Name | None = None,
    *,
    policy: Iterable[Name] = (),
    ro: Iterable[Name] = (),
    rw: Iterable[Name] = (),
    network: str | None = None,
    limits: Mapping[str, int] | None = None,
    unconfined: str | None = None,
) -> bool:
    """Cages this process and all its threads for good, or raises and changes nothing. Finish importing first.

    Returns True, or False if `unconfined` gave a reason to do without a cage, which is logged.
    """
    if unconfined is not None:
        cage.announce_opt_out(unconfined, [os.fsencode(word) for word in sys.orig_argv])
        return False
    request = make_request(profile, policy=policy, ro=ro, rw=rw, network=network, limits=limits)
    if profile is None and not policy:
        raise BadInput('confine needs a profile, such as "pre-auth", or policy files')
    cage.confine(resolve_profile(request), remember)
    return True
