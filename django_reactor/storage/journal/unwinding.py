"""What makes an executor leave its walk. Each passes through a user's `except Exception`."""


class Unwind(BaseException):
    """Leaves the walk through a plan. It is never a step's failure."""


class LeaseLost(Unwind):
    """The execution has another executor now, so this one must start nothing more."""


class KeyTaken(Unwind):
    """A new run was not inserted, because another has its key."""


class Unreachable(Unwind):
    """The database did not come back in time. The cause is its error."""
