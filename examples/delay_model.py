"""Train a model of departure delays, score a stream with it, and compare three kinds of weather.

python examples/delay_model.py        (needs NumPy)
"""

from pathlib import Path

import numpy as np
import polars as pl

import sp

DATA = Path(__file__).parent / "data"
HOUR_AND_PLACE = ["time_hour", "origin"]
FEATURES = ["hour", "visib", "wind_speed", "precip"]
SCENARIOS = {
    "as it was": ["observed"],
    "fog": ["observed", "foggy mornings"],
    "fog and storm": ["observed", "foggy mornings", "storm at JFK"],
}


def inputs_of(flights):
    airports = [flights["origin"] == airport for airport in ("EWR", "JFK", "LGA")]
    return np.column_stack([*airports, *flights.select(FEATURES)]).astype(float)


def train(data):
    """Least squares."""
    history = data.get("history")
    return np.linalg.lstsq(inputs_of(history), history["dep_delay"].to_numpy())[0]


def score(data):
    batch = data.get("flights")
    return batch.with_columns(predicted=inputs_of(batch) @ data.get("model"))


def alternative(name, visib="visib", wind="wind_speed", precip="precip", where="true"):
    return sp.sql(
        f"""SELECT '{name}' AS alternative, origin, time_hour, {visib} AS visib,
                   {wind} AS wind_speed, {precip} AS precip FROM $1 WHERE {where}"""
    )


flights = sp.read.from_csv(DATA / "flights-january.csv.gz")
weather = sp.read.from_csv(DATA / "weather-january.csv.gz") | sp.filter("wind_speed IS NOT NULL")

# The model is trained once, on the first 24 days, and serves every scenario.
history = (
    flights
    | sp.filter("day <= 24 AND dep_delay IS NOT NULL")
    | sp.table.join(weather | alternative("observed"), key=HOUR_AND_PLACE, name="history")
)
model = history | sp.node(train, name="model")

# An alternative holds only the hours that it changes, and the link lays it over the earlier ones.
forecast = sp.union(
    weather | alternative("observed"),
    weather | alternative("foggy mornings", visib="0.25", where="hour < 11"),
    weather | alternative("storm at JFK", "1.0", "40.0", "0.2", where="origin = 'JFK'"),
) | sp.link(scenarios=SCENARIOS, key=HOUR_AND_PLACE)

live = sp.read.from_callback("flights") | sp.join.lookup(forecast, HOUR_AND_PLACE, how="inner")
daily = (
    sp.gather(flights=live, model=model)
    | sp.node(score)
    | sp.window.tumbling(
        "1d",
        "time_hour",
        timezone="America/New_York",
        idle=None,
        agg={"flights": "count(*)", "minutes": "sum(predicted)"},
    )
)

with sp.run(daily | sp.write.to_variable("days")) as run:
    last_week = (flights | sp.filter("day > 24") | sp.table.sort("time_hour")).fetch()
    for batch in last_week.iter_slices(500):
        sp.publish("flights", batch)

totals = run.variables["days"].group_by("scenario").agg(pl.sum("flights", "minutes"))
for scenario, count, minutes in totals.sort("minutes").rows():
    print(f"{scenario}: {count:,} flights, {minutes / count:.2f} min predicted")
print(f"What happened: {last_week['dep_delay'].mean():.2f} min")
