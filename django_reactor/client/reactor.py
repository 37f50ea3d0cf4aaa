"""`Reactor`: the class that a saga subclasses, and the calls that launch its runs."""

from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self

from django.core.exceptions import SynchronousOnlyOperation
from typing_extensions import TypeVar

from django_reactor import codec
from django_reactor.client.async_twins import launching
from django_reactor.client.launch import Deadline, Launch, Options, delay_in_seconds
from django_reactor.client.run import Run
from django_reactor.definition.context import Context
from django_reactor.definition.durations import (
    Duration,
)
from django_reactor.definition.limits import Key
from django_reactor.definition.metaclass import Declaration
from django_reactor.errors import DefinitionError, InputError, UnstorableValue
from django_reactor.offloop import off_loop

T = TypeVar("T", default=Any)


class Reactor(Declaration, Generic[T]):
    """A saga. Annotated attributes are its inputs, and `T` is the type of a run's value."""

    _trees: ClassVar[dict[str, codec.Tree]]
    _generated: ClassVar[frozenset[str]]

    def __init__(self, /, **inputs: Any) -> None:
        self._accept(inputs)

    @classmethod
    def parse(cls, data: object) -> Self:
        """Build one from untyped data, such as a request's body."""
        reactor = object.__new__(cls)
        reactor._accept(data)
        return reactor

    @cached_property
    def context(self) -> Context:
        """Where in which run the present body or hook is."""
        return Context()

    def run(self, key: Key | None = None, *, deadline: Deadline = None) -> Run[T]:
        """Run here until it ends, pauses or hands over. The same `key` returns the first run."""
        return Run._left_by_engine(*self._launch(key, deadline=deadline).run())

    def start(
        self,
        key: Key | None = None,
        delay: Duration | None = None,
        *,
        deadline: Deadline = None,
        priority: int | None = None,
        queue: str | None = None,
    ) -> Run[T]:
        """Run on a worker, once the caller's transaction has committed."""
        launch = self._launch(key, deadline=deadline, priority=priority, queue=queue)
        return Run._left_by_engine(launch.start(delay_in_seconds(delay)))

    async def arun(self, key: Key | None = None, *, deadline: Deadline = None) -> Run[T]:
        return await launching(partial(self.run, key, deadline=deadline))

    async def astart(
        self,
        key: Key | None = None,
        delay: Duration | None = None,
        *,
        deadline: Deadline = None,
        priority: int | None = None,
        queue: str | None = None,
    ) -> Run[T]:
        start = partial(self.start, deadline=deadline, priority=priority, queue=queue)
        return await launching(partial(start, key, delay))

    def _launch(
        self,
        key: object,
        started_by: str = "",
        deadline: Deadline = None,
        priority: int | None = None,
        queue: str | None = None,
    ) -> Launch:
        return self._launch_with(key, Options.checked(deadline, priority, queue), started_by)

    def _launch_with(self, key: object, options: Options, started_by: str = "") -> Launch:
        given = self.__dict__
        return Launch(self._plan, self._trees, given, self._generated, key, started_by, options)

    def _accept(self, data: object) -> None:
        if type(self) is Reactor:
            raise DefinitionError("Reactor has no steps. Subclass it.")
        inputs = self._plan.inputs
        try:
            validated = inputs.validate(data)
        except SynchronousOnlyOperation:  # In async code, and a primary key needs a query.
            validated = off_loop(partial(inputs.validate, data))
        self.__dict__.update(validated.__dict__)
        trees: dict[str, codec.Tree] = {}
        errors = {}
        for name, value in validated.__dict__.items():
            try:
                trees[name] = codec.encode(value, name)
            except UnstorableValue as error:
                errors[name] = [str(error)]
        if errors:
            raise InputError(errors, inputs.validator.subject)
        self.__dict__.update(_trees=trees, _generated=inputs.generated - validated.model_fields_set)

    if not TYPE_CHECKING:  # A type checker would take it as leave to set any attribute.

        def __setattr__(self, name, value):
            if name in self._plan.inputs.fields:
                raise AttributeError(
                    f"The input {name!r} cannot be changed, since a run keeps the value that was "
                    f"validated. Build a new {type(self).__name__}, or have a step return it."
                )
            super().__setattr__(name, value)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} reactor>"
