"""Rewrites a DuckDB file without its free blocks, which still hold deleted data."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sqlnb.engines.engine import Engine
from sqlnb.errors import EngineError, Error
from sqlnb.sql.fragments import identifier, literal

COPY_CATALOG = "sqlnb_copy"


def compact_file(engine: Engine, catalog: str, path: Path) -> None:
    """Replaces `path`, which is attached for writing as `catalog`, with a copy of its contents, and detaches it.

    Both files stay locked until the rename is done, so no other writer's change is lost.
    """
    path = path.resolve()  # A symbolic link stays a link.
    status = path.stat()
    if status.st_nlink > 1:
        raise EngineError("the file has other hard links, which a rewrite would separate from it")
    [(version,)] = engine.fetch(engine.dialect.catalog.select_storage_version(catalog))
    with _create_work_directory(path) as directory:
        copy = directory / "copy.duckdb"
        options = f"TYPE duckdb, STORAGE_VERSION {literal(version.removesuffix('+'))}"
        engine.run(f"ATTACH {literal(str(copy))} AS {COPY_CATALOG} ({options})")
        try:
            engine.run(f"COPY FROM DATABASE {identifier(catalog)} TO {COPY_CATALOG}")
            engine.run(f"CHECKPOINT {COPY_CATALOG}")
            if (copy.stat().st_uid, copy.stat().st_gid) != (status.st_uid, status.st_gid):
                os.chown(copy, status.st_uid, status.st_gid)
            shutil.copystat(path, copy)
            copy.replace(path)
            # Detaching can delete the log at `path`, so it precedes the unlocking of the new file.
            engine.run(f"DETACH {identifier(catalog)}")
        finally:
            with suppress(Error):
                engine.run(f"DETACH {COPY_CATALOG}")


@contextmanager
def _create_work_directory(path: Path) -> Iterator[Path]:
    """Its name is fixed, so the next rewrite removes a copy that a killed process left."""
    directory = path.with_name(f".{path.name}.sqlnb")
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(mode=0o700)
    try:
        yield directory
    finally:
        shutil.rmtree(directory, ignore_errors=True)
