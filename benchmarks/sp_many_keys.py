"""Count each of KEYS keys twice, and check every count: python sp_many_keys.py KEYS FOLDER."""

import sys

import sp

keys, folder = int(sys.argv[1]), sys.argv[2]
# The stride is prime, so each pass visits every key, and not in the order that they are stored.
users = (f"user{n * 1_000_003 % keys}" for n in range(2 * keys))


def count(seen: int, user: str) -> tuple[int, int]:
    return seen + 1, seen + 1


def tally(md: dict, counts: list[int], seen: tuple[int, int]) -> tuple[int, int]:
    return seen[0] + counts.count(1), seen[1] + counts.count(2)


run = sp.run(
    sp.read.from_iterable(users)
    | sp.scan(count, key=str, state=0)
    | sp.reduce(tally, (0, 0))
    | sp.write.to_variable("tally"),
    checkpoint=folder,
)
if run.variables["tally"] != [(keys, keys)]:
    sys.exit(f"wrong counts: {run.variables['tally']}")
