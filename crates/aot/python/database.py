"""Reads and writes tuning databases in AOTriton's layout.

As a program it prints tables as JSON. The arguments are the file, then kernels and processors between commas.
"""

import contextlib
import json
import lzma
import sqlite3
import sys
import tarfile
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

MAX_ARCHIVED_BYTES = 1 << 30


class Row(NamedTuple):
    table: str
    inputs: dict[str, Any]
    winner: dict[str, Any]
    # Seconds, or the instructions of an estimate.
    cost: float
    is_estimate: bool


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def read(path: Path, kernels: list[str], processors: list[str]) -> list[dict[str, Any]]:
    """Rows ascend by their inputs, so that of two which a manifest cannot tell apart, the plainer one comes first."""
    database, tables = sqlite3.connect(path.absolute().as_uri() + "?mode=ro", uri=True), []
    for (table,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table' ORDER BY name").fetchall():
        kernel = table.rpartition("$")[2]
        if kernel not in kernels:
            continue
        columns = [row[1] for row in database.execute(f"PRAGMA table_info({quoted(table)})")]
        # Early releases have `arch` in place of `gpu`.
        gpu = "arch" if "gpu" not in columns and "arch" in columns else "gpu"
        columns = [it for it in columns if it.startswith(("inputs$", "tuned_kernel$", "compiler_options$"))]
        listed = ", ".join([gpu, *map(quoted, columns)])
        order = ", ".join([gpu, *(quoted(it) for it in columns if it.startswith("inputs$"))])
        for processor in processors:
            query = f"SELECT {listed} FROM {quoted(table)} WHERE {gpu} = ?1 OR {gpu} GLOB ?1 || '_mod*' ORDER BY {order}"
            if rows := [row[1:] for row in database.execute(query, (processor,))]:
                tables.append({"kernel": kernel, "processor": processor, "columns": columns, "rows": rows})
    return tables


def read_archive(path: Path, kernels: list[str], processors: list[str]) -> list[dict[str, Any]]:
    """AOTriton keeps each database in a tar.xz file."""
    tables = []
    with tarfile.open(path) as archive, tempfile.TemporaryDirectory() as folder:
        for number, member in enumerate(archive):
            if member.size > MAX_ARCHIVED_BYTES:
                raise ValueError(f"{member.name} has more than 1 GiB")
            if member.isfile() and member.name.endswith(".sqlite3") and (contents := archive.extractfile(member)):
                copy = Path(folder, str(number))
                copy.write_bytes(contents.read())
                tables += read(copy, kernels, processors)
    return tables


def write(path: Path, gpu: str, rows: list[Row]) -> None:
    """All or none. A row replaces the one with its inputs, but an estimate never replaces a measurement."""
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with contextlib.closing(sqlite3.connect(path)) as database, database:
            database.execute("BEGIN IMMEDIATE")
            for row in rows:
                insert(database, {"gpu": gpu} | row.inputs, row)
    except sqlite3.Error as error:
        raise OSError(f"cannot write {path}: {error}") from None


def insert(database: sqlite3.Connection, key: dict[str, Any], row: Row) -> None:
    table, cells = quoted(row.table), key | row.winner | {"cost": row.cost, "estimate": int(row.is_estimate)}
    database.execute(f"CREATE TABLE IF NOT EXISTS {table} (id INTEGER PRIMARY KEY)")
    known = [column[1].lower() for column in database.execute(f"PRAGMA table_info({table})")]
    for name, value in cells.items():
        if name.lower() not in known:
            kind = "TEXT" if isinstance(value, str) else "REAL" if isinstance(value, float) or name == "cost" else "INTEGER"
            # A key that is new to the table was 0 for its rows.
            default = " DEFAULT 0" if name in row.inputs and kind == "INTEGER" else ""
            database.execute(f"ALTER TABLE {table} ADD COLUMN {quoted(name)} {kind}{default}")
    same, values = " AND ".join(f"{quoted(name)} = ?" for name in key), list(key.values())
    if row.is_estimate and database.execute(f"SELECT 1 FROM {table} WHERE {same} AND estimate IS NOT 1", values).fetchone():
        return
    database.execute(f"DELETE FROM {table} WHERE {same}", values)
    names, marks = ", ".join(map(quoted, cells)), ", ".join("?" * len(cells))
    database.execute(f"INSERT INTO {table} ({names}) VALUES ({marks})", list(cells.values()))


if __name__ == "__main__":
    reader = read_archive if sys.argv[1].endswith(".tar.xz") else read
    try:
        print(json.dumps(reader(Path(sys.argv[1]), sys.argv[2].split(","), sys.argv[3].split(",")), allow_nan=False))
    except (sqlite3.Error, tarfile.TarError, lzma.LZMAError, EOFError, OSError, TypeError, ValueError) as error:
        sys.exit(str(error))
