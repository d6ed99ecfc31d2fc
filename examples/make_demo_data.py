"""Write the example job's inputs into the current folder: shop.db and incoming/*.json."""

import json
import random
import sqlite3
from contextlib import closing
from pathlib import Path

CUSTOMERS = 50_000
FILES = 10
ORDERS_PER_FILE = 20_000


def main() -> None:
    rng = random.Random(1)
    with closing(sqlite3.connect("shop.db")) as shop, shop:
        shop.execute("CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT, tier TEXT)")
        rows = ((i, f"customer {i}", rng.choice(["bronze", "silver", "gold"])) for i in range(CUSTOMERS))
        shop.executemany("INSERT INTO customers VALUES (?, ?, ?)", rows)

    Path("incoming").mkdir()
    for file in range(FILES):
        with Path(f"incoming/orders-{file:02}.json").open("w") as orders:
            for order in range(file * ORDERS_PER_FILE, (file + 1) * ORDERS_PER_FILE):
                customer = rng.randrange(CUSTOMERS * 105 // 100)  # a few orders have no customer
                amount = rng.randrange(100, 20_000) / 100
                print(json.dumps({"id": order, "customer_id": customer, "amount": amount}), file=orders)


if __name__ == "__main__":
    main()
