"""The log of a model's writes, and which earlier versions it retains. It is stored in the manifest's JSON."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from typing import Any, NamedTuple, Self
lazy from importlib import metadata

from sqlnb.errors import require_integer

MAX_KEEP_VERSIONS = 100
MAX_LOGGED_WRITES = 1_000  # The log is a literal in one statement.


class LogEntry(NamedTuple):
    """The order of the fields is part of the format. A write of format 1 or of a script recorded none of them."""

    version: int = 1
    time: str | None = None  # ISO 8601, in UTC
    operation: str | None = None
    row_count: int | None = None
    class_count: int | None = None
    sqlnb_version: str | None = None
    restored_version: int | None = None


@dataclass(frozen=True)
class Change:
    """What a write does."""

    operation: str
    keep_versions: int | None = None  # None leaves the setting as it is.
    forgets_rows: bool = False
    restored_version: int | None = None

    def __post_init__(self) -> None:
        if self.keep_versions is not None:
            require_integer("keep_versions", self.keep_versions, 0, MAX_KEEP_VERSIONS)


@dataclass(frozen=True)
class History:
    log: tuple[LogEntry, ...] = (LogEntry(),)  # the oldest first
    keep_versions: int = 0
    retained: Mapping[int, str] = field(default_factory=dict)  # by version, the suffix of its tables

    @property
    def version(self) -> int:
        return self.log[-1].version if self.log else 0

    @classmethod
    def deserialize(cls, document: Mapping[str, Any]) -> Self:
        log = tuple(LogEntry(require_integer("version", version, 1), *rest) for version, *rest in document["log"])
        retained = {int(version): suffix for version, suffix in document["retained"]}
        if not log or not all(re.fullmatch(r"_[0-9a-f]{12}", suffix) for suffix in retained.values()):
            raise ValueError("not a history")
        return cls(log, require_integer("keep_versions", document["keep_versions"]), retained)

    def serialize(self) -> dict[str, Any]:
        return {"log": self.log, "keep_versions": self.keep_versions, "retained": sorted(self.retained.items())}

    def append(
        self, change: Change, row_count: int, class_count: int, suffix: str | None, *, is_incremental: bool
    ) -> History:
        """The history after `change`. `suffix` is for the tables of the current version, if it can be retained.

        A log that `is_incremental` omits the entries that earlier manifest rows have.
        """
        keep_versions = self.keep_versions if change.keep_versions is None else int(change.keep_versions)
        candidates = sorted({**self.retained, **({self.version: suffix} if suffix else {})}.items())
        # Counts cannot show that a version lacks the forgotten rows, so none is retained.
        retained = candidates[-keep_versions:] if keep_versions and not change.forgets_rows else []
        time = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        entry = LogEntry(
            self.version + 1, time, change.operation, row_count, class_count, _get_release(), change.restored_version
        )
        log = (*self.log, entry)[-2 if is_incremental else -MAX_LOGGED_WRITES :]
        return History(log, keep_versions, dict(retained))


@cache
def _get_release() -> str:
    return metadata.version("sqlnb")
