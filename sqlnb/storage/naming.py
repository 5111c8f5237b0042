"""A model's name, which is its tables' schema and the prefix of their names."""

import re
from dataclasses import dataclass

from sqlnb.errors import OptionError
from sqlnb.sql.dialects import Dialect
from sqlnb.sql.fragments import identifier

MAX_PREFIX_BYTES = 38  # With a role and a revision, it fits PostgreSQL's 63.


@dataclass(frozen=True)
class ModelName:
    schema: tuple[str, ...]  # empty for the default schema
    prefix: str

    @classmethod
    def parse(cls, text: str, dialect: Dialect) -> ModelName:
        """`churn`, `ml.churn` or `catalog.ml.churn`, with each part written as for a table."""
        *schema, prefix = dialect.parse_table_name(text) if isinstance(text, str) else [""]
        if not prefix.strip() or len(prefix.encode()) > MAX_PREFIX_BYTES:
            raise OptionError(
                f"A model's name must be text of 1 to {MAX_PREFIX_BYTES} bytes after any schema, not {text!r}."
            )
        return cls(tuple(schema), prefix)

    def get_parts(self, role: str, dialect: Dialect) -> tuple[str, ...]:
        return *self.schema, dialect.fold_case(f"{self.prefix}_{role}")

    def format(self, dialect: Dialect) -> str:
        """The text that finds this model."""
        if not self.schema:
            return self.prefix
        return ".".join(
            part if re.fullmatch(r"\w+", part) and dialect.fold_case(part) == part else identifier(part)
            for part in (*self.schema, self.prefix)
        )
