"""APIs that page in each way."""

from pathlib import Path

import sp
from tests.servers.web import Reply

#: The options that read `paged` in each way.
STYLES = {
    "page": {"paging": "page", "start": 1},
    "page from 0": {"paging": "page", "start": 0, "page_param": "p"},
    "offset": {"paging": "offset"},
    "cursor": {"paging": "cursor", "next": "meta.after"},
    "link header": {},
    "link field": {"next": "meta.url"},
}


def paged(rows, style, cap=1000):
    """Gives the `size` that is asked for, up to `cap`. Links repeat the rest of the query."""

    def answer(asked):
        query = asked.query
        size = min(int(query.get("size", cap)), cap)
        first = int(query.get("offset") or query.get("cursor") or query.get("from") or 0)
        first += size * (int(query.get("page", 1)) - 1 + int(query.get("p", 0)))
        end, body, headers = first + size, {"data": rows[first : first + size], "meta": {}}, {}
        kept = [pair for pair in asked.target.partition("?")[2].split("&") if "from=" not in pair]
        link = f"{asked.path}?{'&'.join([*kept, f'from={end}'])}"
        if end < len(rows) and style == "link header":
            headers["Link"] = f'</first>; rel="first", <{link}>; rel="next"'
        elif end < len(rows) and style in ("cursor", "link field"):
            body["meta"] = {"after": str(end), "url": link}
        return Reply(200, body, headers)

    return answer


def in_turn(*replies):
    """The last one is given from then on."""
    left = list(replies)
    return lambda asked: left.pop(0) if len(left) > 1 else left[0]


def numbered(count, first=0):
    return [{"n": n} for n in range(first, first + count)]


def read(url, run=None, **options):
    source = sp.read.from_http(url, **options)
    return sp.run(source | sp.write.to_variable("out"), **run or {}).variables["out"]


def folder_text(folder="state"):
    files = [path for path in Path(folder).rglob("*") if path.is_file()]
    return "".join(path.read_text(errors="replace") for path in files)
