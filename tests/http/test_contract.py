import json
from pathlib import Path

import pytest

import sp
from tests.connectors.contract import Case, Contract
from tests.http.support import STYLES, numbered, paged
from tests.servers.web import Reply

ROWS = numbered(26)
RIGHT, WRONG = "right/secret+1", "wrong/secret+2"


class WebCase(Case):
    secrets = ("right/secret", "right%2Fsecret", "wrong/secret", "wrong%2Fsecret")

    def __init__(self, web):
        self.web, self.stop_server, self.start_server = web, web.stop, web.start
        web.answer = self.guard

    def guard(self, asked):
        if asked.query.get("api_key") != RIGHT:
            return Reply(401, {"error": f"bad key in {asked.target}"})
        if not asked.path.startswith("/rows"):
            return Reply(404, {"error": f"nothing at {asked.target}"})
        return self.answer(asked)

    def job(self, batch_size, url=None, key=RIGHT, **options):
        build, url = type(self).build, url or f"{self.web.url}/rows"
        options["secret_params"] = {"api_key": key}
        return lambda: build(url, batch_size, **options)

    def mistaken(self, mistake, nobody):
        options, pattern = {
            "wrong password": ({"key": WRONG}, "401 Unauthorized; check the token"),
            "missing": ({"url": f"{self.web.url}/nope"}, "/nope.* answered 404"),
            "unreachable": ({"url": f"http://{nobody}/rows"}, f"cannot reach http://{nobody}"),
        }[mistake]
        return self.job(2, connect_timeout="0s", **options)(), pattern

    def result(self):
        return list(map(json.loads, Path("out.jsonl").read_text().splitlines()))


class Reading(WebCase):
    expected = ROWS

    def __init__(self, web, style):
        super().__init__(web)
        self.answer, self.style = paged(ROWS, style), style

    def job(self, batch_size, **options):
        return super().job(batch_size, **options, **STYLES[self.style])

    @staticmethod
    def build(url, batch_size, **options):
        source = sp.read.from_http(url, records="data", url_params={"size": batch_size}, **options)
        return source | sp.write.to_json("out.jsonl")


class LookingUp(WebCase):
    expected = [{**row, "twice": 2 * row["n"]} for row in ROWS]  # noqa: RUF012

    def answer(self, asked):
        if asked.body:
            return [2 * row["n"] for row in asked.json["rows"]]
        return {"twice": 2 * int(asked.query["n"])}

    @staticmethod
    def build(url, batch_size, **options):
        lookup = sp.lookup.api(url + "?n={n}", columns={"twice": int}, **options)
        source = sp.read.from_iterable(ROWS, batch_size=batch_size)
        return source | lookup | sp.write.to_json("out.jsonl")


class LookingUpInBatches(LookingUp):
    @staticmethod
    def build(url, batch_size, **options):
        lookup = sp.lookup.api_batch(url, columns={"twice": int}, batch_size=5, **options)
        source = sp.read.from_iterable(ROWS, batch_size=batch_size)
        return source | lookup | sp.write.to_json("out.jsonl")


class Writing(WebCase):
    """The server acts once on each idempotency key, which makes delivery exactly once."""

    expected = ROWS

    def __init__(self, web):
        super().__init__(web)
        self.taken = {}

    def answer(self, asked):
        self.taken.setdefault(asked.key, asked.json)
        return Reply(204)

    def result(self):
        return list(self.taken.values())

    @staticmethod
    def build(url, batch_size, **options):
        source = sp.read.from_iterable(ROWS, batch_size=batch_size)
        return source | sp.write.to_http(url, **options)


class TestReader(Contract):
    @pytest.fixture(params=["page", "link field"])
    def case(self, web, request):
        return Reading(web, request.param)


class TestSteps(Contract):
    @pytest.fixture(params=[LookingUp, LookingUpInBatches, Writing])
    def case(self, web, request):
        return request.param(web)
