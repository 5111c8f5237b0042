"""Writes the committed files that are generated from `sql_templates/`: `python -m sqlnb.export.printings`."""

from pathlib import Path

from sqlnb.export.dbt_package import COLUMN_QUERIES, format_adapter_macro
from sqlnb.export.library import format_library
from sqlnb.sql.dialects import get_dialect


def format_printings() -> dict[str, str]:
    """The text of each file, by its path in the repository."""
    adapters = {f"dbt/macros/generated/{name}.sql": format_adapter_macro(get_dialect(name)) for name in COLUMN_QUERIES}
    return {"sqlnb.sql": format_library(), **adapters}


if __name__ == "__main__":
    for path, text in format_printings().items():
        Path(path).write_text(text, "utf-8")
