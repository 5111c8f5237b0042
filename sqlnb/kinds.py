"""The kinds of feature and their options. Each names its transform and its distribution: see terms.py."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from itertools import pairwise
from typing import Any, ClassVar

from sqlnb import terms
from sqlnb.errors import OptionError, create_not_found_error, require_integer, require_number

ENGLISH_STOP_WORDS = """
about after all also am an and any are as at be because been before being but by can could did do does for
from had has have he her here him his how if in into is it its just me more my of on only or our out over she
so some such than that the their them then there these they this those to too up us very was we were what
when where which while who why will with would you your
"""

DATE_PARTS = ("hour", "weekday", "day", "month", "quarter", "year")

KINDS: dict[str, type[Kind]] = {}  # by name; defining a class adds it


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Kind:
    """How a feature is modelled. A kind equals its name: `Gaussian() == "gaussian"`."""

    name: ClassVar[str]
    transform: ClassVar[terms.Transform]
    distribution: ClassVar[terms.Distribution] = terms.CATEGORICAL

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls) and cls.transform is not terms.COMBINATION:
            KINDS[cls.name] = cls

    def get_transform(self, column_type: str) -> terms.Transform:
        return self.transform

    def options(self) -> dict[str, Any]:
        """The options that are not at their defaults."""
        return {field.name: value for field in fields(self) if (value := getattr(self, field.name)) != field.default}

    def __post_init__(self) -> None:
        for field in fields(self):
            if isinstance(field.default, bool) and not isinstance(getattr(self, field.name), bool):
                raise OptionError(f"{field.name} must be true or false, not {getattr(self, field.name)!r}.")

    def _set(self, option: str, value: object) -> None:
        object.__setattr__(self, option, value)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Kind):
            return (self.name, self.options()) == (other.name, other.options())
        return self.name == other

    def __hash__(self) -> int:
        return hash(self.name)

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{option}={value!r}' for option, value in self.options().items())})"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Gaussian(Kind):
    """A normal density per class.

    var_smoothing: overrides the model's for this feature.
    max_deviations: a value further from a class's mean than this many standard deviations is clamped to that distance.
    """

    name = "gaussian"
    transform, distribution = terms.NUMBER, terms.GAUSSIAN
    var_smoothing: float | None = None
    max_deviations: float | None = None

    def __post_init__(self) -> None:
        for option, value in self.options().items():
            self._set(option, require_number(option, value))


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Counted(Kind):
    """A kind that is learned by counting. `alpha` overrides the model's smoothing for this feature."""

    alpha: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.alpha is not None:
            self._set("alpha", require_number("alpha", self.alpha))


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Poisson(Counted):
    """A count with a rate per class."""

    name = "poisson"
    transform, distribution = terms.COUNT, terms.POISSON


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Categorical(Counted):
    """Counts of each value. With `missing`, NULL is a category of its own."""

    name = "categorical"
    transform = terms.CATEGORY
    missing: bool = False


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Binned(Categorical):
    """A number cut into `bins` quantiles, or at given `edges`. An edge belongs to the bin below it."""

    name = "binned"
    transform = terms.BIN
    bins: int = 10
    edges: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_integer("bins", self.bins, 2, 500)
        if self.edges is not None:
            edges = self.edges if isinstance(self.edges, Iterable) else [self.edges]
            self._set("edges", tuple(require_number("an edge", edge, -math.inf) for edge in edges))
            if len(self.edges) >= 500 or any(low >= high for low, high in pairwise(self.edges)):
                raise OptionError("edges must be fewer than 500 numbers in strictly increasing order.")

    @property
    def labels(self) -> list[str]:
        edges = [repr(edge).removesuffix(".0") for edge in self.edges or ()]
        if not edges:
            return ["any"]
        return [f"<= {edges[0]}", *(f"({low}, {high}]" for low, high in pairwise(edges)), f"> {edges[-1]}"]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False, init=False)
class DateParts(Categorical):
    """A categorical feature for each calendar part of a date: by default its weekday, month and any hour."""

    name = "date_parts"
    parts: tuple[str, ...] = ()

    def __init__(
        self, *names: str, parts: str | Iterable[str] = (), alpha: float | None = None, missing: bool = False
    ) -> None:
        requested = [*names, *(parts if isinstance(parts, list | tuple) else [parts])]
        if unknown := [part for part in requested if part not in DATE_PARTS]:
            raise create_not_found_error("date part", str(unknown[0]), DATE_PARTS)
        self._set("parts", tuple(part for part in DATE_PARTS if part in requested))
        super().__init__(alpha=alpha, missing=missing)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Elapsed(Binned):
    """The days from a date until the date in the column `until`, binned."""

    name = "elapsed"
    until: str = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (isinstance(self.until, str) and self.until):
            raise OptionError(f"until must be the name of the column with the later date, not {self.until!r}.")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Interaction(Counted):
    """Counts of the combinations of other terms' values. Only tuning creates these."""

    name = "interaction"
    transform = terms.COMBINATION


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Tokens(Counted):
    """A kind for text, lists and numeric counts.

    ngrams: the longest sequence of tokens to count, or (shortest, longest).
    characters: tokens are characters, for languages written without spaces.
    min_count: exclude tokens counted fewer times than this.
    max_vocabulary: keep only this many of the most frequent tokens.
    stop_words: tokens to drop before n-grams are made, or "english".
    pattern: the regular expression that a token matches in the lower-cased text.
    ascii: tokens are runs of ASCII letters and digits, for engines without Unicode classes.
    binary: count a token once per document.
    normalize: divide a document's log likelihood by the square root of its number of known tokens.
    """

    transform = terms.COUNT  # of a column of numbers
    ngrams: int | tuple[int, int] = 1
    characters: bool = False
    min_count: float = 0
    max_vocabulary: int | None = None
    stop_words: str | tuple[str, ...] = ()
    pattern: str | None = None
    ascii: bool = False
    binary: bool = False
    normalize: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.ngrams, list | tuple) and len(self.ngrams) == 2:
            shortest, longest = self.ngrams
            require_integer("ngrams", longest, require_integer("ngrams", shortest, 1, 8), 8)
            self._set("ngrams", (shortest, longest))
        else:
            require_integer("ngrams", self.ngrams, 1, 8)
        require_number("min_count", self.min_count)
        if self.max_vocabulary is not None:
            require_integer("max_vocabulary", self.max_vocabulary, 1)
        words = ENGLISH_STOP_WORDS.split() if self.stop_words == "english" else self.stop_words
        if isinstance(words, str) or not isinstance(words, Iterable):
            raise OptionError(f'stop_words must be a list of words or "english", not {words!r}.')
        self._set("stop_words", tuple(sorted({str(word).lower() for word in words})))
        if self.pattern is not None and not (isinstance(self.pattern, str) and self.pattern):
            raise OptionError(f"pattern must be a regular expression, not {self.pattern!r}.")
        if self.normalize and self.name == "bernoulli":
            raise OptionError("normalize does not apply to bernoulli, where every token counts in every document.")
        if sum([self.characters, self.ascii, self.pattern is not None]) > 1:
            raise OptionError("characters, ascii and pattern each define a token: pass only one.")

    def get_transform(self, column_type: str) -> terms.Transform:
        return terms.TOKENS if column_type in ("text", "list") else self.transform

    @property
    def sizes(self) -> tuple[int, ...]:
        shortest, longest = (1, self.ngrams) if isinstance(self.ngrams, int) else self.ngrams
        return tuple(range(shortest, longest + 1))

    @property
    def once_per_document(self) -> bool:
        return self.binary or self.name == "bernoulli"


class Multinomial(Tokens):
    """Token frequencies. See `Tokens` for the options."""

    name = "multinomial"


class Bernoulli(Tokens):
    """Presence and absence of each token. See `Tokens` for the options."""

    name = "bernoulli"
    transform, distribution = terms.PRESENCE, terms.BERNOULLI


class Complement(Tokens):
    """Token frequencies outside each class. See `Tokens` for the options."""

    name = "complement"
    distribution = terms.COMPLEMENT


# The kinds that the rules of training/default_kinds.sql choose, by the name that a model table stores.
KINDS_BY_RULE: dict[str | None, Kind] = {
    "categorical": Categorical(),
    "gaussian": Gaussian(),
    "multinomial": Multinomial(),
    "characters": Multinomial(characters=True, ngrams=2),
}


def as_kind(kind: Kind | str, options: Mapping[str, Any] | None = None) -> Kind:
    """The kind of that name, with its options checked."""
    if isinstance(kind, Kind):
        return kind
    name = str(getattr(kind, "name", kind)).lower()
    if name not in KINDS:
        raise create_not_found_error("kind", name, KINDS)
    option_names = [field.name for field in fields(KINDS[name])]
    for option in options or ():
        if option not in option_names:
            raise create_not_found_error(f"{name} option", option, option_names)
    return KINDS[name](**options or {})
