"""Writes the shop's simulated exposures, orders and events beside this file."""

import csv
from datetime import datetime, timedelta
from pathlib import Path
from random import Random
from typing import Any

START = datetime(2026, 3, 2)
USERS, DAYS = 4500, 28
ORDER_RATE_LIFT = 0.25
RAMP_UP, RAMP_END = datetime(2026, 3, 6, 14), datetime(2026, 3, 19)
BROWSING_LIFT = 0.35

Rows = list[list[Any]]


def simulate(random: Random) -> tuple[Rows, Rows]:
    exposures: Rows = []
    orders: Rows = []
    for user in range(1, USERS + 1):
        arm = random.choice(["old", "new"])
        device = random.choices(["phone", "desktop", "tablet"], [6, 3, 1])[0]
        exposed = START + timedelta(minutes=random.randrange(DAYS * 1440))
        for visit in range(1 + (random.random() < 0.2)):
            load = round(random.lognormvariate(6.6, 0.35))
            exposures.append([exposed + timedelta(hours=5 * visit), user, arm, device, load])
        # Each user's own habits are what make earlier orders a useful covariate.
        daily_rate, usual = random.gammavariate(0.7, 0.06), random.lognormvariate(3.6, 0.4)
        for day in range(-28, 10):
            lift = ORDER_RATE_LIFT if arm == "new" and day >= 0 else 0
            if random.random() < daily_rate * (1 + lift):
                at = exposed + timedelta(days=day, minutes=random.randrange(1440))
                status = "paid" if random.random() < 0.95 else "cancelled"
                orders.append([at, user, f"{usual * random.lognormvariate(0, 0.25):.2f}", status])
    return exposures, orders


def simulate_ramp(random: Random, visitors: Rows, orders: Rows) -> tuple[Rows, Rows]:
    """A second experiment on the same visitors. It makes them browse more, but not buy more."""
    exposures: dict[int, list[Any]] = {}
    events: Rows = []
    for exposed, user, _, device, load in visitors:
        if user in exposures or exposed >= RAMP_END:
            continue
        arm = "new" if random.random() < (0.2 if exposed < RAMP_UP else 0.5) else "old"
        exposures[user] = [exposed, user, arm, device, load]
        daily_rate = random.gammavariate(2, 0.04) * (1 + BROWSING_LIFT * (arm == "new"))
        for day in range(14):
            if random.random() < daily_rate:
                at = exposed + timedelta(days=day, minutes=random.randrange(1440))
                events.append([at, user, "view"])
                if random.random() < 0.3:
                    events.append([at + timedelta(minutes=2), user, "cart"])
    for at, user, *_ in orders:
        if user in exposures and at >= exposures[user][0]:
            events.append([at - timedelta(minutes=5), user, "view"])
            events.append([at - timedelta(minutes=2), user, "cart"])
    return list(exposures.values()), events


def write(name: str, header: list[str], rows: Rows) -> None:
    with (Path(__file__).parent / name).open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([header, *sorted(rows)])


if __name__ == "__main__":
    exposures, orders = simulate(Random(1))
    ramp, events = simulate_ramp(Random(2), exposures, orders)
    columns = ["exposed_at", "user_id", "arm", "device", "load_ms"]
    write("exposures.csv", columns, exposures)
    write("recommendations.csv", columns, ramp)
    write("events.csv", ["at", "user_id", "event"], events)
    write("orders.csv", ["ordered_at", "buyer_id", "amount", "status"], orders)
