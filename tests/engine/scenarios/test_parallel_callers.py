"""Parallel steps in a caller's own process: its signals, and its pool of connections."""

import pytest
from django.db import connection

from tests.testapp.models import Effect


@pytest.mark.matrix_skip
def test_a_second_ctrl_c_ends_the_process(spawn):
    caller = spawn.python("""
        import os, signal, threading, time
        from django_reactor import Reactor, step

        class Stuck(Reactor):
            @step(parallel=True)
            def quick(self): ...

            @step(parallel=True)
            def stuck(self):
                while True:
                    time.sleep(0.2)
                    if not ended.is_set():
                        os.kill(os.getpid(), signal.SIGINT)

        ended = threading.Event()
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            Stuck().run()
        except KeyboardInterrupt:
            ended.set()
            raise SystemExit(3)
    """)
    assert caller.wait() == 3


@pytest.mark.skipif(connection.vendor != "postgresql", reason="only it has a pool")
def test_siblings_do_not_wait_for_the_pooled_connection_that_their_caller_keeps(spawn):
    caller = spawn.python("""
        from django.db import connection
        from tests.testapp.reactors.parallel_sagas import Three

        connection.close()
        connection.settings_dict["OPTIONS"]["pool"] = {"min_size": 1, "max_size": 1}
        assert Three().run().succeeded
    """)
    assert caller.wait() == 0
    assert Effect.objects.filter(name__startswith="run:").count() == 5
