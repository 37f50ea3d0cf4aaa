"""The parts of `self.context` that need a thread: `cancelled` and `report()`."""
