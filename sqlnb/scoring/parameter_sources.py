"""The two ways in which a scoring query gets the model: read from its tables, or written into the query."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from sqlnb.engines import Engine, Row
from sqlnb.parameters.schema import add_segment_column
from sqlnb.parameters.snapshot import ModelSnapshot
from sqlnb.parameters.statistics import count_likelihoods
from sqlnb.scoring.aliases import Aliases
from sqlnb.scoring.unicode_variants import get_unicode_variants
from sqlnb.spec.datatypes import ClassLabel
from sqlnb.spec.limits import LIMITS
from sqlnb.spec.model_spec import ModelSpec, Term
from sqlnb.sql.dialects import DUCKDB, Dialect
from sqlnb.sql.fragments import Sql, literal

EVIDENCE_COLUMNS = {"feature_id": "INT", "value": "TEXT", "class_id": "INT", "evidence": "DOUBLE"}


@dataclass(frozen=True)
class ParameterRelation:
    """A relation that scoring reads: a macro of scoring/parameters.sql, its arguments, and its columns."""

    macro: str
    arguments: tuple[object, ...]
    columns: Mapping[str, str]
    terms: Sequence[Term] = ()

    @property
    def counted_terms(self) -> list[Term]:
        """The `terms` that follow from their counts, and so are not in a tuned model's effects."""
        spec = next(iter(self.arguments), None)
        return [term for term in self.terms if not (isinstance(spec, ModelSpec) and term in spec.effect_terms)]

    def select(self, dialect: Dialect, tables: Mapping[str, Sql]) -> Sql:
        select: Sql = getattr(dialect.macros("scoring/parameters"), self.macro)(tables, *self.arguments)
        return select

    def with_segments(self, spec: ModelSpec) -> ParameterRelation:
        return replace(self, columns=add_segment_column(self.columns, is_segmented=bool(spec.segment)))


def list_lookups(
    spec: ModelSpec, terms: Sequence[Term], classes: Sequence[ClassLabel], aliases: Aliases, *, is_relative: bool
) -> dict[str, ParameterRelation]:
    """For each term, a relation with a row per value and a column per class."""
    evidence: dict[str, str] = {aliases.for_class("class", class_): "DOUBLE" for class_ in classes[is_relative:]}
    return {
        aliases.for_term("lookup", term): ParameterRelation(
            "lookups",
            (spec, [term], classes, is_relative, aliases),
            {"nb_value": "TEXT", **({"nb_spelling": "TEXT"} if spec.has_variants([term]) else {}), **evidence},
            [term],
        )
        for term in terms
    }


def list_long_relations(
    spec: ModelSpec, *, is_attributed: bool, for_events: bool = False
) -> dict[str, ParameterRelation]:
    relations = {}
    if spec.lookup_terms:
        spelling = {"spelling": "TEXT"} if spec.has_variants(spec.lookup_terms) else {}
        columns = {"feature_id": "INT", "value": "TEXT", **spelling, "class_id": "INT", "evidence": "DOUBLE"}
        has_shifts = is_attributed and spec.has_raw_tables
        columns |= {f"shift{index}": "DOUBLE" for index in range(7) if has_shifts}
        relations["nb_evidence"] = ParameterRelation(
            "evidence", (spec, spec.lookup_terms, has_shifts, for_events), columns, spec.lookup_terms
        )
    if spec.numeric_terms:
        numbers = dict.fromkeys(["baseline", "slope", "curvature", "mean", "max_penalty", "low", "high"], "DOUBLE")
        relations["nb_coefficients"] = ParameterRelation(
            "coefficients", (spec,), {"feature_id": "INT", "class_id": "INT", **numbers}
        )
    return {name: relation.with_segments(spec) for name, relation in relations.items()}


def list_class_relations(spec: ModelSpec) -> dict[str, ParameterRelation]:
    columns = {"class_id": "INT", "class": "TEXT", "evidence": "DOUBLE"}
    return {"nb_classes": ParameterRelation("classes", (spec.partition_keys,), columns).with_segments(spec)}


def list_segment_relations() -> dict[str, ParameterRelation]:
    return {"nb_segments": ParameterRelation("segments", (), add_segment_column({}, is_segmented=True))}


@dataclass(frozen=True)
class TableParameters:
    tables: Mapping[str, Sql]

    def derives_likelihoods(self, dialect: Dialect) -> bool:
        return "likelihoods" not in self.tables

    def compile_relations(self, dialect: Dialect, relations: Mapping[str, ParameterRelation]) -> dict[str, Sql]:
        lookups = {
            name: relation
            for name, relation in relations.items()
            if relation.macro == "lookups" and relation.counted_terms
        }
        if "likelihoods" in self.tables or len(lookups) < 2:
            return {name: relation.select(dialect, self.tables) for name, relation in relations.items()}
        # A derivation for each term would take long to plan, so they share one.
        macros, terms = dialect.macros("scoring/parameters"), [lookup.terms[0] for lookup in lookups.values()]
        spec, _, *layout = next(iter(lookups.values())).arguments
        return {"nb_lookups": macros.lookups(self.tables, spec, terms, *layout, keyed=True)} | {
            name: macros.part_of_lookups(*relation.terms) if name in lookups else relation.select(dialect, self.tables)
            for name, relation in relations.items()
        }


@dataclass(frozen=True)
class InlineParameters:
    snapshot: ModelSnapshot

    @property
    def size(self) -> int:
        """How many log probabilities the model has."""
        return count_likelihoods(self.snapshot.summaries, self.snapshot.spec.lookup_terms)

    def derives_likelihoods(self, dialect: Dialect) -> bool:
        """Whether the query holds the counts, which are smaller."""
        can_pack = dialect.has_lists and self.snapshot.engine.dialect.has_lists and not self.snapshot.spec.segment
        has_counted_terms = any(term not in self.snapshot.spec.effect_terms for term in self.snapshot.spec.lookup_terms)
        return can_pack and has_counted_terms and self.size > LIMITS.max_literal_parameters

    def compile_relations(self, dialect: Dialect, relations: Mapping[str, ParameterRelation]) -> dict[str, Sql]:
        engine = self.snapshot.engine
        counted = {name: relation for name, relation in relations.items() if relation.counted_terms}
        terms = list({term.id: term for relation in counted.values() for term in relation.counted_terms}.values())
        if terms and self.derives_likelihoods(dialect):
            ctes = self._pack_counts(engine, terms)
            if any(relation.counted_terms != list(relation.terms) for relation in counted.values()):
                rows = engine.fetch(DUCKDB.macros("scoring/packing").select_effects(self.snapshot.tables))
                ctes["nb_effects"] = DUCKDB.macros("common/query_macros").constants(EVIDENCE_COLUMNS, rows)
            tables = {role: Sql(f"nb_{role}") for role in ("statistics", "priors", "effects")}
            ctes |= TableParameters(tables | {"corrections": tables["statistics"]}).compile_relations(dialect, counted)
            return ctes | {name: self._inline_rows(dialect, relations[name]) for name in relations if name not in ctes}
        return {name: self._inline_rows(dialect, relation) for name, relation in relations.items()}

    def _inline_rows(self, dialect: Dialect, relation: ParameterRelation) -> Sql:
        engine, spec = self.snapshot.engine, self.snapshot.spec
        rows = engine.fetch(relation.select(engine.dialect, self.snapshot.tables))
        rows.sort(key=lambda row: ["" if cell is None else cell for cell in row])
        spelled_rows: list[Row] = []
        if dialect is not engine.dialect and relation.terms:
            records = [dict(zip(relation.columns, row, strict=True)) for row in rows]
            token_rows, spelled_rows = get_unicode_variants(self.snapshot, relation.terms, records, dialect)
            rows += token_rows
        fractional = [f.id for f in relation.terms if f.id in spec.fractional_term_ids]
        queries = dialect.macros("scoring/parameters")
        select: Sql = queries.inline_rows(relation.columns, rows, fractional)
        return queries.add_spellings(select, relation.columns, spelled_rows) if spelled_rows else select

    def _pack_counts(self, engine: Engine, terms: Sequence[Term]) -> dict[str, Sql]:
        """The counts as text, from which the query derives what it needs as it runs."""
        packing, query_macros, tables = (
            DUCKDB.macros("scoring/packing"),
            DUCKDB.macros("common/query_macros"),
            self.snapshot.tables,
        )
        sizes = engine.fetch(packing.class_sizes(tables))
        [lists] = engine.fetch(packing.pack(tables, terms, bool(self.snapshot.spec.weight)))
        columns = {"feature_id": "INT", "value": "TEXT", "class_id": "INT", "weight": "DOUBLE"}
        columns |= {"correction": "DOUBLE"} if "corrections" in tables else {}
        return {
            "nb_priors": query_macros.constants({"class_id": "INT", "class": "TEXT", "n": "DOUBLE"}, sizes),
            "nb_statistics": packing.with_classes(
                query_macros.unpacked(columns, [literal(f"[{items or ''}]") for items in lists]),
                "corrections" in tables,
            ),
        }
