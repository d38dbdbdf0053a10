"""The cost of a fresh PostgreSQL state, beside copying the template.

Run `python perf/postgres.py`. Times are wall times, since the server does most of the work.
"""

import argparse
import statistics
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import psycopg

from agentgym_eval.worlds.postgres import Postgres

# The size in MB, the number of tables, the rows in each, and the ratio to reach.
CASES = [(10, 10, 1_500, 30), (200, 200, 6_000, 200)]
TRIAL = """
UPDATE t0 SET status = 'refunded' WHERE id = 7;
INSERT INTO t1 (status, note) VALUES ('new', 'a refund');
INSERT INTO t2 (status, note) VALUES ('new', 'a line in the ledger')
"""
CHECKSUM = "SELECT " + ", ".join(
    f"(SELECT md5(string_agg(t::text, '' ORDER BY id)) FROM t{n} t), "
    f"(SELECT last_value FROM t{n}_id_seq)"
    for n in range(3)
)


def seed_script(tables: int, rows: int) -> str:
    return "".join(
        f"CREATE TABLE t{n} (id serial PRIMARY KEY, status text, note text);"
        f"INSERT INTO t{n} (status, note) SELECT 'paid', repeat(md5(i::text), 3) "
        f"FROM generate_series(1, {rows}) i;"
        for n in range(tables)
    )


def measure(seed: Path, rounds: int, url: str | None) -> tuple[float, dict[str, float]]:
    """The database's size in MB, and the median milliseconds of each way to a fresh state."""
    start = Postgres(seed, server=url).world()
    server, template = start.seed.template.server, start.seed.template.database
    copy = server.name_beside(template).name
    times: dict[str, list[float]] = {"copy": [], "drop": [], "reset": [], "cycle": []}
    with closing(start.clone()) as clone, psycopg.connect(clone.url, autocommit=True) as app:
        [(size,)] = app.execute("SELECT pg_database_size(current_database()) / 1e6::float8")
        before = app.execute(CHECKSUM).fetchall()
        clone.watch()
        with server.connect_to(clone.database) as admin:
            for _ in range(rounds):
                began = time.perf_counter()
                admin.execute(f"CREATE DATABASE {copy} TEMPLATE {template.name}")
                copied = time.perf_counter()
                admin.execute(f"DROP DATABASE {copy}")
                times["copy"].append(copied - began)
                times["drop"].append(time.perf_counter() - copied)
                for _ in range(40):
                    began = time.perf_counter()
                    clone.load(start)
                    loading = time.perf_counter() - began
                    app.execute(TRIAL)
                    began = time.perf_counter()
                    changes = clone.changes()
                    read = time.perf_counter()
                    undone = clone.reset()
                    ended = time.perf_counter()
                    times["reset"].append(ended - read)
                    times["cycle"].append(loading + ended - began)
                    assert len(changes) == 3 and undone
                assert app.execute(CHECKSUM).fetchall() == before
    return size, {name: statistics.median(values) * 1000 for name, values in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--server", help="The URL of a server to use in place of a private one.")
    options = parser.parse_args()
    print("| Database | Copy | Drop | Reset | Copy / reset | Target | Load, diff and reset |")
    print("|---|---|---|---|---|---|---|")
    with TemporaryDirectory() as folder:
        for megabytes, tables, rows, target in CASES:
            seed = Path(folder, f"{megabytes}.sql")
            seed.write_text(seed_script(tables, rows))
            size, ms = measure(seed, options.rounds, options.server)
            print(
                f"| {size:.0f} MB, {tables} tables | {ms['copy']:.0f} ms | {ms['drop']:.0f} ms "
                f"| {ms['reset']:.2f} ms | {ms['copy'] / ms['reset']:.0f}x | {target}x "
                f"| {ms['cycle']:.2f} ms |"
            )


if __name__ == "__main__":
    main()
