"""The runtime of `reactor_worker`: many executions in one process, whose code is a guest there."""
