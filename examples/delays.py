"""Each airport's delays by New York's own days, and how they go with the weather.

python examples/delays.py [FLIGHTS WEATHER]
"""

import sys
from pathlib import Path

import sp

DATA = Path(__file__).parent / "data"
files = sys.argv[1:] or [DATA / "flights-january.csv.gz", DATA / "weather-january.csv.gz"]
flights, weather = map(sp.read.from_csv, files)

daily = sp.window.tumbling(
    "1d",
    "time_hour",
    timezone="America/New_York",
    key="origin",
    agg={"flights": "count(*)", "delay": "avg(dep_delay)", "worst": "max(dep_delay)"},
)
with_weather = sp.join.asof(weather, "time_hour", key="origin", columns=["visib"])
by_visibility = sp.sql(
    """SELECT visib < 1 AS fog, count(*) AS flights, avg(dep_delay) AS delay
       FROM $1 GROUP BY fog ORDER BY fog"""
)

run = sp.run(
    flights | daily | sp.write.to_variable("days"),
    flights | with_weather | by_visibility | sp.write.to_variable("fog"),
)

days = run.variables["days"]
print(f"{len(days):,} airport days. The worst:")
for day in days.sort("delay", descending=True).head(3).to_dicts():
    print(
        f"{day['origin']} {day['window_start']:%F} {day['flights']} flights {day['delay']:.1f} min"
    )
for fog, count, delay in run.variables["fog"].rows():
    print(f"{'In fog' if fog else 'Otherwise'}: {count:,} flights {delay:.1f} min")
