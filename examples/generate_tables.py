"""Generates the tables of the examples on rules over columns. None describes a real person.

    python examples/generate_tables.py [FOLDER]

It writes `deliveries.csv`, `pupils.csv` and `tickets.csv`, by default beside this file. The `.dclk`
file of each name has its rules, and the command that runs them.
"""

import csv
import random
import sys
from datetime import date, timedelta
from pathlib import Path

# Each district's latitude, longitude and number of stops. The first is too much for one van.
DISTRICTS = [(45.764, 4.835, 30), (45.778, 4.885, 16), (45.733, 4.868, 14), (45.750, 4.790, 12)]
# The mean of each queue's scores, as a classifier might give them.
QUEUES = {"refunds": (0.7, 0.3, 0.1), "delivery": (0.3, 0.7, 0.1), "spam": (0.2, 0.2, 0.8)}


def deliveries(rng):
    """Some customers have two stops. Chilled goods go to one district and its neighbour."""
    rows = []
    for district, (latitude, longitude, n_stops) in enumerate(DISTRICTS):
        for stop in range(n_stops):
            shares_customer = stop % 5 == 1
            rows.append(
                {
                    "stop": f"s{len(rows):02}",
                    "latitude": round(rng.gauss(latitude, 0.007), 5),
                    "longitude": round(rng.gauss(longitude, 0.010), 5),
                    "crates": rng.randint(2, 12),
                    "customer": rows[-1]["customer"] if shares_customer else f"c{len(rows):02}",
                    "goods": "chilled" if district in (1, 2) and stop % 4 == 0 else "dry",
                }
            )
    return rows


def pupils(rng):
    """Homes lie in three neighbourhoods, which differ in their grades."""
    rows = []
    for pupil in range(72):
        east, north, grade = rng.choice([(-1.5, 0.0, 6.3), (1.0, 1.2, 7.0), (1.0, -1.2, 7.7)])
        rows.append(
            {
                "pupil": f"p{pupil:02}",
                "east_km": round(rng.gauss(east, 0.6), 2),
                "north_km": round(rng.gauss(north, 0.6), 2),
                "sex": "FM"[pupil % 2],
                "grade": round(min(rng.gauss(grade, 0.9), 10), 1),
                "support": "yes" if pupil % 8 == 3 else "no",
                "friends": "",
            }
        )
    for circle in range(8):
        for row in rows[3 * circle : 3 * circle + rng.randint(2, 3)]:
            row["friends"] = f"f{circle}"
    return rows


def tickets(rng):
    """A thread has one to three tickets on one matter. Only some carry a telling tag."""
    rows = []
    for thread in range(50):
        queue = rng.choices(list(QUEUES), [2, 2, 1])[0]
        opened = date(2025, 3, 1) + timedelta(rng.randrange(28))
        for reply in range(rng.randint(1, 3)):
            money, parcel, links = (round(rng.gauss(mean, 0.15), 2) for mean in QUEUES[queue])
            rows.append(
                {
                    "ticket": f"t-{len(rows)}",
                    "thread": 4100 + thread,
                    "opened": opened + timedelta(reply),
                    "money_score": money,
                    "parcel_score": parcel,
                    "link_score": links,
                    "tag": queue if rng.random() < 0.15 else "",
                    "plan": "paid" if queue != "spam" and thread % 3 == 0 else "free",
                    "minutes": 1 if queue == "spam" else rng.randint(5, 30),
                }
            )
    return rows


def write_tables(folder):
    for generate in (deliveries, pupils, tickets):
        rows = generate(random.Random(0))
        with (folder / f"{generate.__name__}.csv").open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
            writer.writeheader()
            writer.writerows(rows)


if __name__ == "__main__":
    write_tables(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent)
