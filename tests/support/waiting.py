"""Wait for something that another process or thread does."""

import inspect
import time


def eventually(predicate, timeout=30):
    """Call `predicate` until it returns something true, and return that.

    The timeout only guards against a hang, so keep it generous.
    """
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while not (answer := predicate()):
        if time.monotonic() > deadline:
            raise AssertionError(f"Still {answer!r} after {timeout} s: {_describe(predicate)}")
        time.sleep(0.02)
    return answer


def _describe(predicate):
    try:
        return inspect.getsource(predicate).strip()
    except (OSError, TypeError):
        return repr(predicate)
