"""Tables in Markdown, and the parts of the docs that commands rewrite."""

from collections.abc import Mapping, Sequence
from pathlib import Path


def markdown_table(rows: Sequence[Mapping[str, object]]) -> str:
    header = list(rows[0]) if rows else []
    lines = [header, ["---"] * len(header), *([row[name] for name in header] for row in rows)]
    return "\n".join(
        "| " + " | ".join(str(cell).replace("|", r"\|") for cell in line) + " |" for line in lines
    )


def replace_section(page: Path, name: str, text: str) -> None:
    """Put `text` between the page's `<!-- name -->` and `<!-- end name -->`."""
    opening, closing = f"<!-- {name} -->", f"<!-- end {name} -->"
    before, rest = page.read_text(encoding="utf-8").split(opening)
    after = rest.split(closing)[1]
    page.write_text(f"{before}{opening}\n{text}\n{closing}{after}", encoding="utf-8")
