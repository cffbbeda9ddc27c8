"""What the package raises."""


class AttnscopeError(Exception):
    """Something could not be done. `code` is the kind of failure, such as "bad-file", "too-large" or "unsupported"."""

    def __init__(self, message: str, code: str = "invalid-input") -> None:
        super().__init__(message)
        self.code = code


class FaultError(AssertionError):
    """A report holds a fault. Test runners count it as a failed assertion."""
