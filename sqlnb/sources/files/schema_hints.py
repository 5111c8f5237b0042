"""Column names: how they are normalized and compared, and what a model expects of them."""

import re
import unicodedata
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass, replace

from sqlnb.errors import DataError


@dataclass(frozen=True)
class SchemaHints:
    """Sets of name keys (see `get_name_key`). A column that the model does not use is never rejected or altered."""

    text: Set[str]
    numbers: Set[str]
    required: Set[str] | None  # None for all
    labels: Set[str]  # of no known type, whose values are to be classes
    excluded: Set[str] = frozenset()  # unused even if `required` is None
    verbatim: Set[str] = frozenset()  # listed in the file's text= option, so NA is a value

    @classmethod
    def from_names(
        cls,
        text: Iterable[str] = (),
        numbers: Iterable[str] = (),
        required: Iterable[str] | None = None,
        labels: Iterable[str] = (),
        excluded: Iterable[str] = (),
    ) -> SchemaHints:
        return cls(
            text=(text_names := _get_name_keys(text)),
            numbers=_get_name_keys(numbers) - text_names,
            required=None if required is None else _get_name_keys(required),
            labels=(label_names := _get_name_keys(labels)),
            excluded=_get_name_keys(excluded) - label_names,
        )

    def with_text(self, names: Iterable[str]) -> SchemaHints:
        verbatim = _get_name_keys(names)
        return replace(self, text=self.text | verbatim, numbers=self.numbers - verbatim, verbatim=verbatim)

    def with_required(self, names: Iterable[str]) -> SchemaHints:
        keys = _get_name_keys(names)
        return replace(self, required=self.required and self.required | keys, excluded=self.excluded - keys)

    @property
    def names(self) -> Set[str]:
        return self.text | self.numbers | self.labels | self.excluded | (self.required or set())

    def is_used(self, name: str) -> bool:
        key = get_name_key(name)
        return key not in self.excluded and (self.required is None or key in self.required)

    def applies_na_convention(self, name: str) -> bool:
        return self.is_used(name) and get_name_key(name) not in self.verbatim

    def check_unambiguous(self, file_names: Sequence[str], sql_names: Sequence[str], source_name: str) -> None:
        """Raises if an expected name matches two of `file_names`, which `sql_names` distinguishes by a suffix."""
        expected_names = self.names
        first_names: dict[str, str] = {}
        for file_name, sql_name in zip(file_names, sql_names, strict=True):
            name = normalize_name(file_name)
            # A model that was fitted on both columns expects the suffixed name too.
            is_expected = get_name_key(name) in expected_names and get_name_key(sql_name) not in expected_names
            if is_expected and name.lower() in first_names:
                raise DataError(
                    f"{source_name} has the columns {first_names[name.lower()]!r} and {name!r}, so the name is "
                    "ambiguous: column names are compared without regard to case. Rename one of them."
                )
            first_names.setdefault(name.lower(), name)


def get_name_key(name: str) -> str:
    """The form in which column names are compared: without case, spaces, underscores and hyphens."""
    return re.sub(r"[\s_\-\ufeff\u200b]", "", unicodedata.normalize("NFC", name).casefold()) or name


def normalize_name(name: str) -> str:
    return re.sub(r"[\s\0\ufeff]+", " ", unicodedata.normalize("NFC", name)).strip()


def clean_names(names: Iterable[str]) -> list[str]:
    """Names that are trimmed, not blank, and distinct to SQL, which ignores case."""
    unique_names: dict[str, str] = {}
    for position, raw_name in enumerate(names, 1):
        name = base = normalize_name(raw_name) or f"column{position}"
        suffix = 1
        while name.lower() in unique_names:
            suffix += 1
            name = f"{base}_{suffix}"
        unique_names[name.lower()] = name
    return list(unique_names.values())


def count_known_names(row: Sequence[str], known_names: Set[str]) -> int:
    return len(known_names & set(map(get_name_key, row))) if known_names else 0


def _get_name_keys(names: Iterable[str]) -> set[str]:
    return set(map(get_name_key, names))
