"""The immutable description that `|` builds."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, overload

from sp.errors import PipelineError
from sp.retrieval.methods import Retrievable

if TYPE_CHECKING:
    from sp.protocols import Writer
    from sp.scenarios import Fork

#: Each column's name and Polars type.
Schema = Mapping[str, Any]


class Chainable:
    """Anything that can stand beside `|`."""

    __iter__ = None  # `__getitem__` picks an output; it must not make this look like a sequence.

    @property
    def as_pipeline(self) -> Pipeline:
        raise NotImplementedError

    @overload
    def __or__(self, right: Chainable) -> Pipeline: ...
    @overload
    def __or__(self, right: Sequence[Chainable]) -> tuple[Pipeline, ...]: ...
    def __or__(self, right: Chainable | Sequence[Chainable]) -> Pipeline | tuple[Pipeline, ...]:
        if isinstance(right, list | tuple):
            return tuple(self | branch for branch in right)
        if not isinstance(right, Chainable):
            raise PipelineError(f"{self!r} | {_not_an_operator(right)}")
        joined = self.as_pipeline
        for link in right.as_pipeline.chain():
            joined = joined.followed_by(link.operator, link.output)
        return joined

    def __ror__(self, left: object) -> Pipeline:
        raise PipelineError(
            f"a {type(left).__name__} cannot stand before | {self!r}; start with a reader such as "
            "sp.read.from_iterable(...), and join several pipelines with sp.union(...)"
        )

    def __getitem__(self, output: str) -> Pipeline:
        """One of the last operator's named outputs, such as `checked["rejected"]`."""
        last = self.as_pipeline
        is_any = last.operator.takes_any_output and isinstance(output, str) and output
        if not (is_any or output in last.operator.outputs):
            known = ", ".join(map(repr, last.operator.outputs)) or "none"
            raise PipelineError(f"{last.operator!r} has no output {output!r}; it has {known}")
        return Pipeline(last.operator, last.upstream, output)


class Operator(Chainable):
    """What readers, steps and writers share.

    An instance is a description. Each run takes a shallow copy and calls `open` on that, so
    `__init__` holds options only, and whatever changes while running is made in `open`.
    """

    name: str | None = None
    #: The function, path or topic that an unnamed operator is named after.
    subject: str = ""
    #: That function itself, if the step's state means what the function takes it to.
    named_after: Callable[..., Any] | None = None
    #: The options that it was made with, as text for people. See sp/given.py.
    given: Mapping[str, str] | None = None
    #: The named outputs besides the main one.
    outputs: tuple[str, ...] = ()
    #: Whether a checkpoint holds anything for this operator, so that its name must be stable.
    stateful: bool = False
    #: What this operator sets `md["key"]` to, if it does; "" for no key. State depends on it.
    keys_by: str | None = None
    #: Pipelines that feed this operator besides the one to the left of `|`.
    side_inputs: tuple[Pipeline, ...] = ()
    #: Whether all inputs are alike, so that with several side inputs it needs no main one. Such
    #: a step puts the input's number in front of the tuple `md["via"]`.
    merges_inputs = False
    #: Whether the output is one partition, named after this operator, since it regroups its input.
    own_partition = False
    #: Fields that have exactly this type in every record of the main output, so need no check.
    field_types: Mapping[str, type] = MappingProxyType({})
    #: The lists in `shape` that may gain items between starts, or with `sp.upgrade.keep` lose some.
    extensible: tuple[str, ...] = ()
    #: 1 for the step that starts a loop, and -1 for the one that ends it.
    nesting = 0
    #: Whether each scenario has its own copy. If not, it gets all rows, with a field `scenario`.
    per_scenario = True
    #: Whether it ends a fork itself, taking each scenario as an input.
    combines_scenarios = False
    #: Whether any name may be asked for as an output, since which there are shows only in a run.
    takes_any_output = False
    #: Whether this step may also start a pipeline, with no input, or end one, with no writer.
    stands_alone = False
    #: Whether it is a step that keeps its whole output, and has `send_again`.
    can_send_again = False
    #: Whether it may call `ctx.withdraw` although it does not keep its output.
    withdraws = False
    #: Whether a continued run's result is that of all rows so far, not only of the new ones.
    cumulative = False
    #: Whether all that it does is in `for_writer`.
    is_for_writer = False
    takes_input = True
    gives_output = True

    def __init__(self, *, name: str | None = None) -> None:
        if name is not None and not (isinstance(name, str) and name and "\0" not in name):
            raise PipelineError(f"name={name!r} must be text that is not empty")
        self.name = name

    @property
    def kind(self) -> str:
        """What this operator is called in names and messages. Subclasses may set a string."""
        return type(self).__name__

    def shape(self) -> Mapping[str, Any]:
        """The options that give stored state its meaning. A start that changes one is refused."""
        return {}

    def placed_after(self, upstream: Pipeline) -> tuple[Pipeline | None, Operator]:
        """What `upstream | self` is made of. May refuse, or take over the work of earlier steps."""
        return upstream, self

    def fork(self, earlier: Callable[[], frozenset[str]]) -> Fork | None:
        """At each start, the scenarios that begin here. `earlier` gives those of the folder."""
        return None

    def for_scenario(self, scenario: str) -> Operator:
        """What runs in one scenario, for an operator that is `per_scenario`."""
        return self

    def for_all_scenarios(self) -> Operator:
        """What runs if it is not. Refuses if it would lose track of which row is whose."""
        return self

    def resends(self, output: str | None) -> bool:
        """Whether every start sends all of this output again, so a new scenario misses none."""
        return False

    def for_writer(self, writer: Writer) -> Writer:
        """What this operator makes of a writer that it feeds, however many steps later."""
        return writer

    def output_schema(self, inputs: Sequence[Schema | None], output: str | None) -> Schema | None:
        """An output's columns before any run, or `None` if unknown. Refuses a wrong name."""
        return None

    def needs(self, wanted: frozenset[str] | None) -> frozenset[str] | None:
        """The main input's columns that it takes to give the `wanted` ones. `None` is all."""
        return None

    def described(self, texts: Mapping[str, str], schema: Schema) -> Mapping[str, str]:
        """What the columns mean after this operator, from the main input's `texts` and `schema`."""
        return texts

    def advice(self, error: Exception, data: Any) -> str | None:
        """A note for an error that it raised on `data`, if the cause is a common slip."""
        return None

    def close(self) -> None:
        """Let go of resources, after success or failure alike. Commits nothing."""

    @property
    def as_pipeline(self) -> Pipeline:
        return Pipeline(self)

    def __repr__(self) -> str:
        return self.name or f"{self.kind}({self.subject})"


class Pipeline(Chainable, Retrievable):
    """A chain of operators. One that does not start with a reader is a reusable fragment."""

    __slots__ = ("_link",)

    def __init__(
        self, operator: Operator, upstream: Pipeline | None = None, output: str | None = None
    ) -> None:
        self._link = operator, upstream, output

    @property
    def operator(self) -> Operator:
        return self._link[0]

    @property
    def upstream(self) -> Pipeline | None:
        return self._link[1]

    @property
    def output(self) -> str | None:
        return self._link[2]

    @property
    def as_pipeline(self) -> Pipeline:
        return self

    def chain(self) -> list[Pipeline]:
        """Every link, from the first operator to this one."""
        links = [self]
        while (upstream := links[-1].upstream) is not None:
            links.append(upstream)
        return links[::-1]

    def followed_by(self, operator: Operator, output: str | None) -> Pipeline:
        if not self.operator.gives_output:
            raise PipelineError(
                f"{operator!r} cannot follow the writer {self.operator!r}; to do both, keep the "
                "pipeline before the writer in a variable and use it twice"
            )
        if not operator.takes_input:
            raise PipelineError(
                f"the reader {operator!r} cannot follow {self.operator!r}; to join two streams, "
                "write first | sp.union(second)"
            )
        upstream, placed = operator.placed_after(self)
        return Pipeline(placed, upstream, output)

    def __repr__(self) -> str:
        return " | ".join(
            repr(link.operator) + (f"[{link.output!r}]" if link.output else "")
            for link in self.chain()
        )


def _not_an_operator(value: object) -> str:
    name = getattr(value, "__name__", type(value).__name__)
    if isinstance(value, type) or str(getattr(value, "__module__", "")).startswith("sp."):
        return f"{name}: call it, as in {name}(...)"
    if callable(value):
        return (
            f"{name}: a function is not a step; write sp.map({name}) to call it on each batch, "
            f"or sp.each({name}) on each record"
        )
    return f"{name}: expected a step or a writer"
