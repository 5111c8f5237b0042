"""The options of `fit`, validated before any row is read."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from sqlnb.errors import OptionError, require_number
from sqlnb.kinds import Kind, as_kind
from sqlnb.spec.limits import DEFAULT_MAX_INTERACTIONS
from sqlnb.spec.model_spec import Column, ModelSpec, Term

Names = str | Iterable[str]


def list_names(value: Names | None) -> list[str]:
    """Distinct column names as a list. A string is one name. A DataFrame's columns may be named by numbers."""
    if value is None or isinstance(value, str | int):
        return [] if value is None else [str(value)]
    return list(dict.fromkeys(map(str, value)))


@dataclass(frozen=True)
class FitOptions:
    target: str
    features: Names | None = None
    exclude: Names = ()
    kinds: Mapping[str, Kind | str] | None = None
    alpha: float = 1.0
    ddof: int = 1
    var_smoothing: float = 0.0
    priors: str | Mapping[Any, float] | None = None
    weight: str | None = None
    tune: Any = False  # or "sql", or a model, which is replaced by its spec, and whose `corrections` are reused
    exact: Names = ()
    max_interactions: int | None = None
    groups: str | None = None
    by: Names = ()
    pooling: float = 0.0
    corrections: Sequence[tuple[Any, ...]] = field(default=(), compare=False, repr=False)
    given_kinds: dict[str, Kind] = field(init=False)

    def __post_init__(self) -> None:
        for option, name in {"target": self.target, "weight": self.weight, "groups": self.groups}.items():
            if not isinstance(name, str | int) and (option == "target" or name is not None):
                raise OptionError(f"{option} must be the name of a column of the source, not a {type(name).__name__}.")
        if not isinstance(self.kinds, Mapping | None):
            raise OptionError(
                f"kinds must map column names to kinds, as in {{'zip': 'categorical'}}, not {self.kinds!r}."
            )
        normalized = {
            "target": str(self.target),
            "weight": None if self.weight is None else str(self.weight),
            "groups": None if self.groups is None else str(self.groups),
            "features": None if self.features is None else list_names(self.features),
            "exclude": list_names(self.exclude),
            "by": list_names(self.by),
            "exact": list_names(self.exact),
            "tune": self.tune if isinstance(self.tune, ModelSpec | str) else bool(self.tune),
            "priors": dict(self.priors.items()) if hasattr(self.priors, "items") else self.priors,  # type: ignore[union-attr]
            "given_kinds": {str(name): as_kind(kind) for name, kind in (self.kinds or {}).items()},
        }
        if hasattr(self.tune, "_fetch_fitted"):
            normalized["tune"], normalized["corrections"] = self.tune._fetch_fitted()
        vars(self).update(normalized)
        if isinstance(self.tune, str) and self.tune != "sql":
            raise OptionError(f'tune must be True, False, "sql" or a model, not {self.tune!r}.')
        if self.max_interactions is not None and self.tune in (False, "sql"):
            raise OptionError("max_interactions applies only to tune=True (--tune).")
        if require_number("pooling", self.pooling) and not self.by:
            raise OptionError("pooling applies only to segments. Name their column in by= (--by).")
        if self.by and self.max_interactions:
            raise OptionError("Tuning finds no interactions for segments, so max_interactions does not apply with by=.")
        self.create_spec(Column(self.target, "text"), ())
        if isinstance(self.tune, ModelSpec) and replace(self, tune=True, groups=None) != FitOptions(
            self.target, tune=True
        ):
            raise OptionError(
                "A model given as tune= (--like) determines the features and settings, so give none beside it."
            )

    @property
    def is_tuning(self) -> bool:
        return self.tune is True or self.tune == "sql"

    def create_spec(self, target: Column, terms: Iterable[Term]) -> ModelSpec:
        limit = DEFAULT_MAX_INTERACTIONS if self.max_interactions is None else self.max_interactions
        spec = ModelSpec(
            target, tuple(terms), self.alpha, self.ddof, self.var_smoothing, weight=self.weight, max_interactions=limit
        )
        normalized = replace(
            spec,
            alpha=float(spec.alpha),
            ddof=int(spec.ddof),
            var_smoothing=float(spec.var_smoothing),
            max_interactions=int(limit),
            pooling=float(self.pooling),
        )
        return normalized.with_priors(self.priors)
