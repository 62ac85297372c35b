"""The self-contained HTML report, and the folder of results around it. Any result can fill it."""

import base64
import hashlib
import io
import platform
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from functools import cache
from importlib import metadata, resources
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from glmmkit.data.output import prepare_folder, write_table, write_text
from glmmkit.data.text import FilePath
from glmmkit.report.tables import cells
from glmmkit.report.text import Text, printable, to_json

_MOST_ROWS = 500  # of a table on the page; its file has them all
_DPI = 144


class Section(NamedTuple):
    """Each block is a paragraph (str), fixed-width `Text`, a list of notes, a mapping of labels to
    values, a data frame (with any `title` and `notes` in its `attrs`), or a matplotlib figure,
    which is closed once drawn. All text is escaped."""

    title: str
    blocks: Sequence[Any]


def checksum(data: Any) -> str:
    """SHA-256 of a table as it was read, written as CSV."""
    text = pd.DataFrame(data).to_csv(index=False, lineterminator="\n")
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()


def provenance(call: str, data: Any = None, seed: int | None = None) -> dict[str, str]:
    """What it takes to repeat a result. `data` is a table."""
    packages = ("glmmkit", "numpy", "scipy", "numba", "pandas")
    versions = [f"{name} {metadata.version(name)}" for name in packages]
    return {
        "Call": call,
        **({} if data is None else {"Data (SHA-256)": checksum(data)}),
        "Seed": "none given" if seed is None else str(seed),
        "Versions": ", ".join([*versions, f"Python {platform.python_version()}"]),
        "Written": datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC"),
    }


def _block(block: Any, title: str) -> dict[str, Any]:
    if isinstance(block, str):
        return {"kind": "fixed" if isinstance(block, Text) else "paragraph", "text": block}
    if isinstance(block, Mapping):
        return {"kind": "facts", "pairs": [(k, printable(v)) for k, v in block.items()]}
    if isinstance(block, list | tuple):
        return {"kind": "notes", "notes": block}
    if isinstance(block, pd.DataFrame):
        columns, left = cells(block.head(_MOST_ROWS))
        more = [f"The first {_MOST_ROWS} of {len(block):,} rows."] * (len(block) > _MOST_ROWS)
        return {
            "kind": "table",
            "title": block.attrs.get("title"),
            "notes": [*more, *block.attrs.get("notes", ())],
            "headings": list(columns),
            "rows": list(zip(*columns.values(), strict=True)),
            "left": left,
        }
    from matplotlib import pyplot

    stream, inches = io.BytesIO(), block.get_size_inches()
    block.savefig(stream, format="png", dpi=min(_DPI, 8000 / max(inches)))
    pyplot.close(block)
    encoded = base64.b64encode(stream.getvalue()).decode()
    return {"kind": "figure", "png": encoded, "width": round(96 * inches[0]), "title": title}


@cache
def _template() -> Any:
    from jinja2 import Environment

    source = resources.files("glmmkit.report").joinpath("page.html").read_text(encoding="utf-8")
    return Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True).from_string(source)


def page(title: str | None, sections: Sequence[Section]) -> str:
    """A whole HTML document, which loads nothing from elsewhere."""
    filled = [(name, [_block(b, name) for b in blocks]) for name, blocks in sections if len(blocks)]
    return str(_template().render(title=title, sections=filled))


def fragment(sections: Sequence[Section]) -> str:
    """The same without the document around it, for a notebook."""
    return page(None, sections)


def save_results(
    folder: FilePath,
    overwrite: bool,
    *,
    title: str,
    sections: Sequence[Section],
    record: Mapping[str, str],
    summary: str,
    result: Mapping[str, Any],
    tables: Mapping[str, pd.DataFrame],
) -> Path:
    """Write summary.txt, result.json, NAME.csv for each table, and report.html.

    `record` comes from `provenance`.
    """
    place = prepare_folder(folder, overwrite)
    write_text(summary + "\n", place / "summary.txt", overwrite)
    write_text(to_json({**result, "record": record}) + "\n", place / "result.json", overwrite)
    for name, table in tables.items():
        write_table(table, place / f"{name}.csv", overwrite)
    whole = page(title, [*sections, Section("Record", [record])])
    write_text(whole, place / "report.html", overwrite)
    return place
