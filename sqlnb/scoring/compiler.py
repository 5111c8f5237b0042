"""Compiles a scoring query into a pipeline of CTEs: input, parameters, scores, then posterior."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from sqlnb.scoring import parameter_sources, wide_layout
from sqlnb.scoring.outputs import Attribution, Output, check_name_clashes
from sqlnb.scoring.query import ScoringQuery
from sqlnb.sources.columns import ColumnBinding
from sqlnb.spec.datatypes import ClassLabel
from sqlnb.spec.decisions import DecisionRules
from sqlnb.spec.model_spec import SEGMENT_KEY, Term
from sqlnb.sql.fragments import Sql
from sqlnb.sql.pipeline import CtePipeline


@dataclass(frozen=True)
class InputColumns:
    """What the input stage reads besides the features."""

    keep: Sequence[str] | None = ()  # None for all the columns of a table that cannot be inspected
    actual: ColumnBinding | None = None
    weight: ColumnBinding | None = None
    by: ColumnBinding | None = None  # whose values are evaluated separately


def compile_prediction(
    query: ScoringQuery,
    outputs: Sequence[Output],
    keep: Sequence[str] | None,
    rules: DecisionRules,
    *,
    is_ordered: bool = False,
) -> Sql:
    return Sql("".join(compile_alternatives(query, [outputs], keep, rules, is_ordered=is_ordered)))


def compile_alternatives(
    query: ScoringQuery,
    output_lists: Sequence[Sequence[Output]],
    keep: Sequence[str] | None,
    rules: DecisionRules,
    *,
    is_ordered: bool = False,
) -> list[Sql]:
    """A WITH clause, and a SELECT that can follow it for each of the `output_lists`. The last includes the others."""
    outputs = output_lists[-1]
    names = [output.name for output in outputs]
    check_name_clashes(keep or (), names, "Set prefix= (--prefix), or choose columns with keep= (--keep).")
    has_probabilities = any(output.role == "probability" for output in outputs)
    attribution = Attribution.from_outputs(outputs) if len(query.classes) != 1 else Attribution()
    # A token can be a reason and has no column, and raw tables are attributed only in long form.
    joins_reasons = any(attribution) and (not query.is_wide or bool(query.text_terms) or query.spec.has_raw_tables)
    has_joins = not query.is_wide or query.joined_terms or query.spec.segment or joins_reasons
    keeps_order = not has_joins and query.dialect.preserves_order
    needs_sort, query = is_ordered and not keeps_order, replace(query, needs_events=joins_reasons)
    probability_classes = query.classes if has_probabilities else ()
    pipeline = build_posterior(
        query, InputColumns(keep), rules, probability_classes, attribution, needs_row_numbers=needs_sort
    )
    margins = {0: Sql("nb_base_margin")} | {
        t.id: query.aliases.for_term("margin", t) for t in query.spec.main_terms.values()
    }
    if joins_reasons:
        _add_long_reasons(pipeline, query, attribution, margins)
    select = query.dialect.macros("scoring/predict").select
    return [
        Sql(f"WITH\n{pipeline.compile_ctes()}\n"),
        *(
            select(query, pipeline, keep, output_list, rules, joins_reasons, margins, needs_sort)
            for output_list in output_lists
        ),
    ]


def build_posterior(
    query: ScoringQuery,
    columns: InputColumns,
    rules: DecisionRules,
    probability_classes: Sequence[ClassLabel] = (),
    attribution: Attribution = Attribution(),  # noqa: B008 - immutable
    *,
    needs_row_numbers: bool = False,
) -> CtePipeline:
    """Ends in `nb_posterior`: the input, `nb_class`, `nb_label` and `nb_confidence` per rank, and the probabilities."""
    spec, needs_events = query.spec, query.needs_events or not query.is_wide
    is_reread = needs_events or (bool(query.text_terms) and query.dialect.materializes)
    pipeline = _build_input(query, columns, is_reread=is_reread, is_numbered=is_reread or needs_row_numbers)
    relations: dict[str, parameter_sources.ParameterRelation] = {}
    if query.is_wide and spec.segment:
        relations |= parameter_sources.list_class_relations(spec)
        relations |= parameter_sources.list_long_relations(spec, is_attributed=False)
    elif query.is_wide:
        relations |= parameter_sources.list_lookups(
            spec, query.joined_terms, query.classes, query.aliases, is_relative=query.constants.is_relative
        )
    if columns.actual or not query.is_wide or (needs_events and attribution.has_contributions):
        relations |= parameter_sources.list_class_relations(spec)
    if needs_events:
        _add_events_with_parameters(pipeline, query, relations, is_attributed=any(attribution))
    else:
        _add_parameters(pipeline, query, relations)
    rank_count = max(rules.top, 2 if any(attribution) else 1)
    if query.is_wide:
        wide_layout.add_scores(pipeline, query, keeps_evidence=any(attribution) and not needs_events)
        wide_layout.add_posterior(pipeline, query, rules, rank_count, probability_classes)
        if any(attribution) and not needs_events:
            wide_layout.add_reasons(pipeline, query, attribution)
    else:
        _add_long_posterior(pipeline, query, rules, rank_count, probability_classes)
    return pipeline


def build_events(
    query: ScoringQuery, keep: Sequence[str] = (), *, reads_parameters: bool = True, **labels: ColumnBinding | None
) -> CtePipeline:
    """The input as `nb_events` and `nb_numbers`, with the parameters in long form unless `reads_parameters` is off.

    `labels` are the other fields of `InputColumns`.
    """
    pipeline = _build_input(query, InputColumns(keep, **labels), is_reread=True, is_numbered=True)
    if reads_parameters:
        classes = parameter_sources.list_class_relations(query.spec)
        _add_events_with_parameters(pipeline, query, classes, is_attributed=True)
    else:
        _add_events(pipeline, query, ())
    return pipeline


def _build_input(query: ScoringQuery, columns: InputColumns, *, is_reread: bool, is_numbered: bool) -> CtePipeline:
    dialect, aliases, position = query.dialect, query.aliases, query.source.position
    pipeline, macros = CtePipeline(dialect), dialect.macros("scoring/input")
    converted: dict[str, Sql] = {"nb_row": position} if is_numbered and position else {}
    transformed: dict[str, Sql] = {"nb_row": macros.number_row(query)} if is_numbered and not position else {}
    for term in [t for t in query.spec.input_terms if not query.is_indexed or t in query.spec.scored_terms]:
        converted[aliases.for_term("number" if term.reads_number else "value", term)] = macros.convert(query, term)
        if term.reads_number and not query.is_indexed:
            transformed[aliases.for_term("value", term)] = macros.transform_number(query, term)
    if query.spec.segment:
        converted[query.source_keys[0]] = query.bindings[SEGMENT_KEY].sql
    select, input_hint = (
        macros.select_source(query, converted, columns),
        dialect.get_cte_hint(bool(position) or not is_reread),
    )
    if not transformed and not query.spec.pooling and input_hint == dialect.get_cte_hint(is_inlined=True):
        pipeline.add_stage("nb_input", select, converted, hint=input_hint)
        return pipeline
    pipeline.add_stage("nb_source", select, converted, hint=dialect.get_cte_hint(is_inlined=True))
    is_clamped = query.is_wide and query.spec.get_terms_by_shape("normal")
    comment = "An outlier is clamped so that its square cannot overflow. NaN and infinity become NULL."
    select = macros.select_input(query, transformed)
    name = "nb_own_input" if query.spec.pooling else "nb_input"
    pipeline.add_stage(name, select, transformed, comment if is_clamped else "", input_hint)
    if query.spec.pooling:
        _add_parameters(pipeline, query, parameter_sources.list_segment_relations())
        select = macros.replace_unknown_segments(pipeline.last_stage)
        pipeline.add_stage("nb_input", select, [SEGMENT_KEY], "An unknown segment gets the model of all rows.")
    return pipeline


def _add_parameters(
    pipeline: CtePipeline, query: ScoringQuery, relations: Mapping[str, parameter_sources.ParameterRelation]
) -> None:
    for name, select in query.parameters.compile_relations(query.dialect, relations).items():
        pipeline.add_cte(name, select)


def _add_events_with_parameters(
    pipeline: CtePipeline,
    query: ScoringQuery,
    relations: dict[str, parameter_sources.ParameterRelation],
    *,
    is_attributed: bool,
) -> None:
    """The events come first if the parameters read them. Otherwise a document's length may read the parameters."""
    spec, for_events = query.spec, query.derives_for_events
    long_relations = parameter_sources.list_long_relations(spec, is_attributed=is_attributed, for_events=for_events)
    if for_events:
        _add_events(pipeline, query, ())
    _add_parameters(pipeline, query, relations | long_relations)
    if not for_events:
        _add_events(pipeline, query, spec.length_normalized_terms)


def _add_events(pipeline: CtePipeline, query: ScoringQuery, length_normalized_terms: Sequence[Term]) -> None:
    macros = query.dialect.macros("scoring/events")
    if query.spec.lookup_terms:
        pipeline.add_cte("nb_events", macros.select_events(query, length_normalized_terms))
    if query.spec.numeric_terms:
        pipeline.add_cte("nb_numbers", macros.select_numbers(query))


def _add_long_reasons(
    pipeline: CtePipeline, query: ScoringQuery, attribution: Attribution, margins: Mapping[int, Sql]
) -> None:
    """Adds `nb_reasons`, with a row per input row. `margins` has the alias of each main term's contribution."""
    macros, spec = query.dialect.macros("scoring/reasons"), query.spec
    term_ids: dict[Sql, list[int]] = {margins[0]: [0]}
    for term in spec.scored_terms:
        if not term.components:
            term_ids.setdefault(margins[spec.main_terms[term.name].id], []).append(term.id)
    contributions = term_ids if attribution.has_contributions else {}
    pipeline.add_cte("nb_margins", macros.select_margins(spec, attribution.subject_id, attribution.has_contributions))
    pipeline.add_cte("nb_reasons", macros.select_reasons(spec, attribution.reason_count, contributions))


def _add_long_posterior(
    pipeline: CtePipeline,
    query: ScoringQuery,
    rules: DecisionRules,
    rank_count: int,
    probability_classes: Sequence[ClassLabel],
) -> None:
    macros, scores = query.dialect.macros("scoring/long"), "nb_scores"
    pipeline.add_cte(scores, macros.select_scores(query.spec), "The log of prior times likelihood, per row and class.")
    if query.spec.can_rule_out:
        scores = "nb_possible"
        pipeline.add_cte(scores, macros.select_possible(query.spec), wide_layout.RULED_OUT_COMMENT)
    pipeline.add_cte("nb_probabilities", macros.select_probabilities(scores), wide_layout.SOFTMAX_COMMENT)
    columns: dict[str, Sql] = {
        query.aliases.for_class("probability", class_): macros.pivot_probability(class_)
        for class_ in probability_classes
    }
    for rank in range(1, rank_count + 1):
        for role, column in {"class": "class_id", "label": "class", "confidence": "probability"}.items():
            columns[f"nb_{role}{rank}"] = macros.pivot_rank(rank, column)
    pipeline.add_stage("nb_posterior", macros.select_posterior(query.spec, rules, columns), columns)
