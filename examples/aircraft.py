"""Flights and miles for each aircraft that left New York: sp run aircraft.py [FLIGHTS.csv].

Give it `--checkpoint state`, kill it at any moment and start it again: the result is the same.
"""

import sys
from pathlib import Path

import sp

FLIGHTS = sys.argv[1] if sys.argv[1:] else Path(__file__).parent / "data/flights-january.csv.gz"


def running_totals(totals, flight):
    flights, miles = totals[0] + 1, totals[1] + flight["distance"]
    return (flights, miles), {"tailnum": flight["tailnum"], "flights": flights, "miles": miles}


def busiest(md, rows, leaders):
    """Keeps the five aircraft with the most flights. NA stands for those with no tail number."""
    latest = {row["tailnum"]: row for row in leaders + rows}
    return sorted(latest.values(), key=lambda row: (-row["flights"], row["tailnum"]))[:5]


def describe(row):
    return f"{row['tailnum']:>6} {row['flights']:>6,} flights {row['miles']:>10,} miles"


sp.run(
    sp.read.from_csv(FLIGHTS, name="flights")
    | sp.scan(running_totals, key="tailnum", state=(0, 0))
    | sp.reduce(busiest, [])
    | sp.each(describe)
    | sp.write.to_console()
)
