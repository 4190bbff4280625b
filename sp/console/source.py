"""What the page can ask, of a live run or of a script."""

from typing import Any, Protocol

from sp.service.exchange import Refusal

Json = dict[str, Any]


class Query(dict[str, str]):
    def __missing__(self, name: str) -> str:
        raise Refusal(400, f"the query needs {name}=")

    def number(self, name: str) -> int:
        if not (self[name].isascii() and self[name].isdigit() and len(self[name]) < 19):
            raise Refusal(400, f"{name}= must be a whole number")
        return int(self[name])


class Source(Protocol):
    def status(self, query: Query) -> Json:
        """All that changes by the second; with `rows=NODE` or `logs=`, those too."""

    def graph(self, query: Query) -> Json:
        """The nodes. Asked for whenever the status has another `graph`."""

    def history(self, query: Query) -> Json:
        """The runs, and the counts of the one with `id`."""

    def state(self, query: Query) -> Json:
        """Some keys of `node`, and the value of `key` or else of its own slot."""

    def letters(self, query: Query) -> Json:
        """The newest dead letters, of `node` or of all."""

    def replay(self, query: Query) -> Json:
        """The letters `below` a number: those of `node`, or the one with `number`, or all."""

    def test(self, query: Query) -> Json:
        """Start a test run."""
