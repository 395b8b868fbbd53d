"""Every error that wheelfix raises on purpose."""


class WheelfixError(Exception):
    """A problem that the user can act on: one sentence, and perhaps a tip."""

    def __init__(self, message: str, tip: str = "") -> None:
        super().__init__(message)
        self.tip = tip


class UsageError(WheelfixError):
    """The options or the configuration make no sense."""


class InputError(WheelfixError):
    """A wheel or an installed distribution cannot be read, or cannot be trusted."""


class MalformedBinaryError(WheelfixError):
    """A file starts like a binary and does not go on like one."""


class RepairError(WheelfixError):
    """A planned edit could not be made."""


class VerificationError(RepairError):
    """What was written is not what was planned."""
