"""Errors whose message is written for the user, so they are shown without a traceback."""


class RigciError(Exception):
    """rigci could not do its part: a server is unreachable, a disk is full."""


class NotAllowedError(RigciError):
    """The token is missing, wrong, or has too small a role."""


class InputError(RigciError):
    """A file, flag or request is wrong. The message says what, where, and what to do."""


class NotFoundError(InputError):
    """The input names something that does not exist."""


class ConflictError(InputError):
    """The request does not fit the present state, such as approving a finished run."""
