"""Access databases, through the programs of mdbtools."""

import csv
import io
import os
import shutil
import subprocess
import sys

import pandas as pd

from glmmkit.data.source import Source

TIME_LIMIT = 600  # seconds
_INSTALL = {
    "darwin": "install it with: brew install mdbtools",
    "linux": "install it with: sudo apt install mdbtools (or your system's equivalent)",
}


def read(source: Source) -> pd.DataFrame:
    if len(source.raw) % 2048:  # the pages are of 2 or 4 KiB
        raise source.error("the database is truncated")
    with source.on_disk() as path:
        file = str(path.resolve())
        listed = _run(source, "mdb-tables", "-1", "--", file).splitlines()
        tables = [name for name in listed if name and not name.startswith("MSys")]
        table = source.choose("table", source.table, tables)
        dates = ["-D", "%Y-%m-%d", "-T", "%Y-%m-%d %H:%M:%S"]
        text = _run(source, "mdb-export", *dates, "-b", "strip", "--", file, table)
    header, _, body = text.replace(' 00:00:00"', '"').partition("\n")
    # Text comes in quotes and numbers without, so the types survive.
    rows = [row for row in csv.reader(io.StringIO(body), quoting=csv.QUOTE_NONNUMERIC) if row]
    return pd.DataFrame(rows, columns=next(csv.reader([header])), dtype=object)


def _run(source: Source, program: str, *arguments: str) -> str:
    found = shutil.which(program)
    if found is None:
        advice = _INSTALL.get(sys.platform, "put it on PATH, or export the table to Excel")
        raise source.error(f"reading an Access database needs mdbtools; {advice}")
    environment = {**os.environ, "LC_ALL": "C.UTF-8"}  # decimal points, in every country
    if source.encoding:
        environment["MDB_JET3_CHARSET"] = source.encoding
    done = subprocess.run(
        [found, *arguments], capture_output=True, env=environment, timeout=TIME_LIMIT, check=False
    )
    if done.returncode:
        raise OSError(f"{program}: {done.stderr.decode(errors='replace')}")
    return done.stdout.decode().replace("\r\n", "\n")
