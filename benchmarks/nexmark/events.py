"""Seeded events, in the proportions and with the skew of the Nexmark generator's defaults."""

import random
import string
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import datetime, timedelta
from pathlib import Path

import msgspec

#: Of every 50 events one is a person, three are auctions and the rest are bids.
ROUND, AUCTIONS_IN_A_ROUND = 50, 3
FIRST_ID, FIRST_CATEGORY = 1000, 10
ACTIVE_PEOPLE, OPEN_AUCTIONS = 1000, 100
#: An event may name one of this many people or auctions that are yet to come.
LEAD = 10
#: The hot person or auction changes after this many new ones.
HOT_FOR = 100
STATES = ["AZ", "CA", "ID", "OR", "WA", "WY"]
HOT_CHANNELS = ["Google", "Facebook", "Baidu", "Apple"]
SIDE_KEYS = 10_000
#: Just before midnight, so that the queries by day have two.
START = datetime(2024, 3, 1, 23, 59, 47)


class Person(msgspec.Struct):
    id: int
    name: str
    email: str
    card: str
    city: str
    state: str
    time: datetime
    extra: str


class Auction(msgspec.Struct):
    id: int
    item: str
    description: str
    initial_bid: int
    reserve: int
    time: datetime
    expires: datetime
    seller: int
    category: int
    extra: str


class Bid(msgspec.Struct):
    auction: int
    bidder: int
    price: int
    channel: str
    url: str
    time: datetime
    extra: str


class Side(msgspec.Struct):
    key: int
    value: str


KINDS = {"people": Person, "auctions": Auction, "bids": Bid, "side": Side}


class Site:
    def __init__(self, rate: int, seed: int) -> None:
        self.rate, self.random = rate, random.Random(seed)
        self.people = self.auctions = 0
        self._letters = "".join(self.random.choices(string.ascii_lowercase, k=1 << 16))
        self._hot_channels = [(name, self._url()) for name in HOT_CHANNELS]
        self._channels = [
            (f"channel-{n}", self._url() + (f"&channel_id={n}" if n % 10 else ""))
            for n in range(10_000)
        ]

    def events(self, count: int) -> Iterator[Person | Auction | Bid]:
        """In order of time, at `rate` for each second of it."""
        makers = [self._person, *[self._auction] * AUCTIONS_IN_A_ROUND]
        makers += [self._bid] * (ROUND - len(makers))
        for n in range(count):
            yield makers[n % ROUND](START + timedelta(milliseconds=n * 1000 // self.rate))

    def _person(self, time: datetime) -> Person:
        text, id = self._text, FIRST_ID + self.people
        self.people += 1
        name, email = f"{text(5)} {text(7)}", f"{text(7)}@{text(5)}.example"
        card, state = f"{self._below(10**16):016}", self.random.choice(STATES)
        return Person(id, name, email, card, text(8), state, time, text(140))

    def _auction(self, time: datetime) -> Auction:
        text, id = self._text, FIRST_ID + self.auctions
        self.auctions += 1
        mean_ms = OPEN_AUCTIONS * ROUND * 1000 // (AUCTIONS_IN_A_ROUND * self.rate)
        expires = time + timedelta(milliseconds=1 + self._below(2 * mean_ms))
        seller = self._pick(self.people, ACTIVE_PEOPLE, hot_share=0.75)
        category, price = FIRST_CATEGORY + self._below(5), self._price()
        prices = price, price + self._price()
        return Auction(id, text(10), text(50), *prices, time, expires, seller, category, text(390))

    def _bid(self, time: datetime) -> Bid:
        auction = self._pick(self.auctions, OPEN_AUCTIONS, hot_share=0.5)
        bidder = self._pick(self.people, ACTIVE_PEOPLE, hot_share=0.75, hot_offset=1)
        channels = self._hot_channels if self._below(2) else self._channels
        channel, url = channels[self._below(len(channels))]
        return Bid(auction, bidder, self._price(), channel, url, time, self._text(68))

    def _pick(self, made: int, recent: int, hot_share: float, hot_offset: int = 0) -> int:
        if self.random.random() < hot_share:
            return FIRST_ID + (made - 1) // HOT_FOR * HOT_FOR + hot_offset
        recent = min(made, recent)
        return FIRST_ID + made - recent + self._below(recent + LEAD)

    def _price(self) -> int:
        return round(100 * 10 ** (6 * self.random.random()))

    def _url(self) -> str:
        folders = "/".join(self._text(4) for _ in range(3))
        return f"https://www.nexmark.example/{folders}/item.htm?query=1"

    def _text(self, length: int) -> str:
        start = self._below(len(self._letters) - length)
        return self._letters[start : start + length]

    def _below(self, limit: int) -> int:
        return int(self.random.random() * limit)


def write(folder: Path, count: int, rate: int = 10_000, seed: int = 0) -> None:
    """A file of JSON Lines for each of `KINDS`."""
    with ExitStack() as opened:
        files = {
            kind: opened.enter_context((folder / f"{name}.jsonl").open("wb"))
            for name, kind in KINDS.items()
        }
        for event in Site(rate, seed).events(count):
            files[type(event)].write(msgspec.json.encode(event) + b"\n")
        for key in range(min(SIDE_KEYS, count)):
            files[Side].write(msgspec.json.encode(Side(key, str(key))) + b"\n")
