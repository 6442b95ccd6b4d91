"""Every failure that cagework explains. A message is one line: where, what, and what to do."""


class CageworkError(Exception):
    """cagework itself failed."""


class BadInput(CageworkError, ValueError):
    """The caller's file, option or request is wrong."""


class Unsupported(CageworkError):
    """The kernel or the host lacks something that the cage needs, so nothing ran."""


class Refused(CageworkError):
    """The request asks for more than this instance may give."""


class Exhausted(CageworkError):
    """A service is at one of its limits. The same request may work later."""


class Unavailable(CageworkError):
    """A service cannot be reached, or went away."""
