"""Writes the shop's simulated exposures and orders beside this file."""

import csv
from datetime import datetime, timedelta
from pathlib import Path
from random import Random

START = datetime(2026, 3, 2)
USERS, DAYS = 4500, 28
ORDER_RATE_LIFT = 0.25


def simulate(random: Random) -> tuple[list[list[object]], list[list[object]]]:
    exposures: list[list[object]] = []
    orders: list[list[object]] = []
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


def write(name: str, header: list[str], rows: list[list[object]]) -> None:
    with (Path(__file__).parent / name).open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([header, *sorted(rows)])


if __name__ == "__main__":
    exposures, orders = simulate(Random(1))
    write("exposures.csv", ["exposed_at", "user_id", "arm", "device", "load_ms"], exposures)
    write("orders.csv", ["ordered_at", "buyer_id", "amount", "status"], orders)
