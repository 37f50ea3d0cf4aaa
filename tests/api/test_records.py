from django_reactor import Lock, Reactor, step


def test_the_steps_of_a_run_that_waited_for_a_limit_are_served(caller):
    class Waits(Reactor):
        work = step(lambda self: 1, limits=(Lock("busy", wait=0),))

        class Meta:
            api = True

    class Holds(Reactor):
        meanwhile = step(lambda self: Waits().run().id, limits=(Lock("busy"),))

    steps = caller("operator", "view").read(Holds().run().value, "steps")["results"]
    assert [record["status"] for record in steps] == ["waiting", "failed"]
