"""The stages of the wide layout, which has a column per class. The expressions are in `scoring/wide/`."""

from collections.abc import Mapping, Sequence

from sqlnb.scoring.outputs import Attribution
from sqlnb.scoring.query import ScoringQuery
from sqlnb.spec.datatypes import ClassLabel
from sqlnb.spec.decisions import DecisionRules
from sqlnb.spec.limits import LIMITS
from sqlnb.spec.model_spec import Term
from sqlnb.sql.fragments import Sql
from sqlnb.sql.pipeline import CtePipeline

RULED_OUT_COMMENT = "A row that rules out every class gets the priors."
SOFTMAX_COMMENT = "Scores to probabilities. EXP underflows below -690, and scores within 1e-10 are a tie."


def add_scores(pipeline: CtePipeline, query: ScoringQuery, *, keeps_evidence: bool) -> None:
    """Adds a score per class and, if `keeps_evidence`, the evidence of each joined term."""
    if query.spec.segment:
        _add_segment_scores(pipeline, query)
        return
    macros, aliases = query.dialect.macros("scoring/wide/scores"), query.aliases
    for term in query.text_terms:
        select = query.dialect.render("scoring/wide/documents", query=query, term=term)
        pipeline.add_cte(aliases.for_term("documents", term), select)
    if query.constants.polynomial_terms:
        _add_polynomials(pipeline, query)
    if query.constants.arrays:
        _add_array_lookups(pipeline, query)
    columns: dict[str, Sql] = {
        aliases.for_class("score", class_): macros.sum_score(query, class_) for class_ in query.classes
    }
    for term in query.joined_terms if keeps_evidence else ():
        for class_ in query.lookup_classes:
            columns[aliases.for_evidence(term, class_)] = macros.term_evidence(query, term, class_)
    comment = "Log prior plus log likelihoods, up to what all classes share."
    if query.spec.get_terms_by_shape("normal") and not query.constants.polynomial_terms:
        comment += " A Gaussian adds log(peak density) - (x - mean)^2 / (2 variance)."
    pipeline.add_stage("nb_scores", macros.select_scores(query, columns, pipeline.last_stage), columns, comment)


def _add_segment_scores(pipeline: CtePipeline, query: ScoringQuery) -> None:
    macros = query.dialect.macros("scoring/wide/segments")
    columns: dict[str, Sql] = {query.aliases.for_class("score", c): macros.sum_score(query, c) for c in query.classes}
    lookup_key, terms = query.dialect.macros("scoring/wide/scores").lookup_key, query.spec.lookup_terms
    pipeline.add_projection("nb_keys", {query.aliases.for_term("key", term): lookup_key(query, term) for term in terms})
    select = macros.select_scores(query, columns, pipeline.last_stage)
    pipeline.add_stage("nb_scores", select, [*columns, "nb_known_segment"])


def _add_polynomials(pipeline: CtePipeline, query: ScoringQuery) -> None:
    macros, terms = query.dialect.macros("scoring/wide/polynomials"), query.constants.polynomial_terms
    pipeline.add_projection(
        "nb_centred",
        {query.aliases.for_term("offset", term): macros.offset(query, term) for term in terms}
        | {"nb_incomplete": macros.is_incomplete(query)},
        "Each number's offset from its centre, or 0 if it is missing.",
    )
    uses_lists = query.dialect.has_lists and len(terms) * len(query.lookup_classes) >= LIMITS.min_list_product_size
    if uses_lists:
        pipeline.add_projection("nb_lists", {"nb_powers": macros.powers(query), "nb_present": macros.presence(query)})
    pipeline.add_projection(
        "nb_polynomials",
        {
            query.aliases.for_class("polynomial", class_): macros.sum_polynomials(query, class_, uses_lists)
            for class_ in query.lookup_classes
        },
        "The numbers' log likelihood ratio against the first class: a quadratic in each offset.",
    )


def _add_array_lookups(pipeline: CtePipeline, query: ScoringQuery) -> None:
    macros, aliases = query.dialect.macros("scoring/wide/arrays"), query.aliases
    terms = [term for term in query.spec.scored_terms if term.id in query.constants.arrays]
    indexes, interactions = query.dialect.macros("scoring/wide/indexes"), query.spec.interactions * query.is_indexed
    singles = [term for term in terms if term not in interactions]

    def find_index(term: Term) -> Sql:
        find = indexes.find_bin_index if query.is_indexed and term.reads_number else macros.find_exact_index
        return Sql(find(query, term))

    pipeline.add_projection(
        "nb_edges",
        {
            aliases.for_term("edge", t): indexes.find_edge_position(query, t, grid)
            for t, grid in query.bin_grids.items()
        },
        "Each number is scaled to a cell of a fine grid, which lists the one bin edge to compare it with.",
    )
    comment = "A number's index is its bin, counted from 2. Index 1 is for an unseen value." * query.is_indexed
    pipeline.add_projection("nb_indexes", {aliases.for_term("index", t): find_index(t) for t in singles}, comment)
    pipeline.add_projection(
        "nb_matches",
        {
            aliases.for_term("match", t): macros.find_normalized_index(query, t)
            for t in singles
            if query.stores_match(t)
        },
    )
    coarse_terms = {part.id: part for term in interactions for part in term.components if part not in singles}.values()
    pipeline.add_projection(
        "nb_coarse_bins",
        {aliases.for_term("index", term): indexes.find_coarse_index(query, term) for term in coarse_terms},
        "Interactions read a number in fewer bins.",
    )
    pipeline.add_projection(
        "nb_cells",
        {aliases.for_term("index", term): indexes.find_cell_index(query, term) for term in interactions},
        "An interaction's table is listed row by row. Each factor is the number of levels of a column.",
    )
    # The arrays are read in a stage of their own, so that DuckDB evaluates them once per dictionary entry.
    columns: dict[str, Sql] = {}
    for term in terms if query.dialect.has_lists else ():
        if query.has_array_per_class(term):
            for index, class_ in enumerate(query.lookup_classes):
                columns[aliases.for_evidence(term, class_)] = macros.read_class_array(query, term, index)
        else:
            columns[aliases.for_term("evidence", term)] = macros.read_struct_array(query, term)
    comment = "Log likelihoods by index. A new spelling is normalized, and an unseen value has index 1 and adds 0."
    pipeline.add_projection("nb_likelihoods", columns, comment)


def add_posterior(
    pipeline: CtePipeline,
    query: ScoringQuery,
    rules: DecisionRules,
    rank_count: int,
    probability_classes: Sequence[ClassLabel],
) -> None:
    macros, scores = query.dialect.macros("scoring/wide/posterior"), query.get_class_aliases("score")
    if query.spec.can_rule_out:
        pipeline.add_projection("nb_ruled_out", {"nb_none": macros.is_ruled_out(query.spec, scores)}, RULED_OUT_COMMENT)
        expressions = map(macros.score_or_prior, scores, query.classes, strict=True)
        scores = query.get_class_aliases("possible")
        pipeline.add_projection("nb_possible", dict(zip(scores, expressions, strict=True)))
    ranks = range(1, rank_count + 1)
    probabilities = {query.aliases.for_class("probability", class_): class_.id - 1 for class_ in probability_classes}
    if len(scores) == 2 and not rules.gains:
        _add_logistic(pipeline, query, scores, ranks, probabilities)
    else:
        _add_softmax(pipeline, query, scores, ranks, probabilities, rules)


def _add_logistic(
    pipeline: CtePipeline, query: ScoringQuery, scores: Sequence[Sql], ranks: range, probabilities: Mapping[Sql, int]
) -> None:
    """`probabilities` maps each alias to the index of its class."""
    macros, columns = query.dialect.macros("scoring/wide/posterior"), dict[str, Sql]()
    for alias, index in probabilities.items():
        columns[alias] = macros.logistic(scores[index], scores[1 - index])
    for rank in ranks:
        if len(ranks) > 1 or probabilities:  # Only reasons and evaluation read class ids, and they need one of these.
            columns[f"nb_class{rank}"] = macros.choose_of_two(scores, rank, [class_.id for class_ in query.classes])
        columns[f"nb_label{rank}"] = macros.choose_of_two(scores, rank, [class_.text for class_ in query.classes])
        columns[f"nb_confidence{rank}"] = macros.confidence_of_two(scores, rank)
    pipeline.add_projection("nb_posterior", columns, SOFTMAX_COMMENT)


def _add_softmax(
    pipeline: CtePipeline,
    query: ScoringQuery,
    scores: Sequence[Sql],
    ranks: range,
    probabilities: Mapping[Sql, int],
    rules: DecisionRules,
) -> None:
    macros, classes = query.dialect.macros("scoring/wide/posterior"), query.classes
    odds = query.get_class_aliases("odds")
    pipeline.add_projection("nb_maximum", {"nb_best": macros.best_merit(scores, 1)}, SOFTMAX_COMMENT)
    pipeline.add_projection("nb_odds", dict(zip(odds, map(macros.odds_against_best, scores), strict=True)))
    pipeline.add_projection("nb_totals", {"nb_total": macros.sum_odds(odds)})
    merits = query.get_class_aliases("merit") if rules.gains else scores
    if rules.gains:
        gains = [macros.expected_gain(odds, class_, rules.gains) for class_ in classes]
        pipeline.add_projection("nb_merits", dict(zip(merits, gains, strict=True)))
    for rank in ranks:
        best = "nb_best" if rank == 1 and not rules.gains else f"nb_best{rank}"
        if best != "nb_best":
            pipeline.add_projection(f"nb_maximum{rank}", {best: macros.best_merit(merits, rank)})
        pipeline.add_projection(f"nb_choice{rank}", {f"nb_class{rank}": macros.choose_class(merits, rank, best)})
    columns: dict[str, Sql] = {alias: macros.probability(odds[index]) for alias, index in probabilities.items()}
    for rank in ranks:
        columns[f"nb_label{rank}"] = macros.label(classes, rank)
        columns[f"nb_confidence{rank}"] = macros.confidence(odds, rank, rank == 1 and not rules.gains)
    pipeline.add_projection("nb_posterior", columns)


def add_reasons(pipeline: CtePipeline, query: ScoringQuery, attribution: Attribution) -> None:
    """Adds each column's margin, and `nb_reason` per rank, for a model without text."""
    macros, aliases, spec = query.dialect.macros("scoring/wide/reasons"), query.aliases, query.spec
    terms, ranks = [spec.main_terms[name] for name in sorted(spec.main_terms)], range(1, attribution.reason_count + 1)
    margins = [aliases.for_term("margin", term) for term in terms]
    signs = {aliases.for_class("sign", class_): macros.sign(class_, attribution.subject_id) for class_ in query.classes}
    pipeline.add_projection("nb_signs", dict(signs.items()))
    pipeline.add_projection(
        "nb_interaction_margins",
        {aliases.for_term("margin", t): macros.term_margin(query, t) for t in spec.interactions},
    )
    pipeline.add_projection(
        "nb_margins",
        {margins[index]: macros.column_margin(query, term, index + 1) for index, term in enumerate(terms)}
        | ({"nb_base_margin": macros.base_margin(query)} if attribution.has_contributions else {}),
        "How far each feature favours the explained class over its rival. The factors just below 1 break ties.",
    )
    interacting = {name for term in spec.interactions for name in term.column_names} if ranks else set()
    pipeline.add_projection(
        "nb_citable",
        {aliases.for_term("citable", t): macros.citable_margin(query, t) for t in terms if t.name in interacting},
        "A column is no reason if its interactions, counted in full, reverse its margin.",
    )
    margins = [aliases.for_term("citable" if term.name in interacting else "margin", term) for term in terms]
    for rank in ranks:
        pipeline.add_projection(f"nb_ranking{rank}", {f"nb_top{rank}": macros.top_margin(margins, rank)})
    pipeline.add_projection(
        "nb_reasons", {f"nb_reason{rank}": macros.reason(query, terms, margins, rank) for rank in ranks}
    )
