"""The sizes that sqlnb accepts, and every threshold at which a planner changes strategy."""

from dataclasses import dataclass

MAX_FEATURES = 5_000
MAX_TUNED_FEATURES = 1_000
DEFAULT_MAX_INTERACTIONS, MAX_INTERACTIONS = 25, 500
MAX_CLASSES = 10_000
MAX_LIKELIHOODS = 200_000_000  # distinct values times classes


@dataclass
class PlannerLimits:
    """A threshold changes only the time that a query takes, never its result."""

    # Training.
    large_table_row_count: int = 100_000  # from here on, saving a pass is worth a longer query
    sparse_sample_row_count: int = 2_000_000  # from here on, a smaller share of a key column is profiled
    max_cached_groups: int = 20_000  # the groups of a hash aggregate that fit the CPU cache
    max_feature_groups: int = 250  # each is one SELECT of a UNION
    max_groups_sharing_rows: int = 2  # DuckDB plans every column of an inlined CTE again at each use
    max_sampled_distinct_ratio: float = 0.7  # above it, a sample says little of a column's cardinality
    fold_block_size: int = 10  # up to this many folds are summed pairwise, and more in blocks

    # Storage. In DuckDB, more likelihoods take longer to write and verify than to derive, so they are a view.
    max_stored_likelihoods: int = 200_000

    # Scoring.
    # The long layout computes this many cells in the time that planning `wide_layout_expressions` takes.
    wide_layout_min_cells: int = 100_000
    wide_layout_expressions: int = 15  # terms times classes
    quadratic_class_count: int = 1_000  # at this many classes, an expression takes twice as long to plan
    ranking_cells: int = 12  # what ranking one class of one row costs the long layout
    max_wide_expressions: int = 40_000  # each takes about 60 kB a thread in DuckDB
    max_cached_sparsity: int = 3  # likelihoods per count; with more, a query derives only those of its rows' values
    max_partitioned_likelihoods: int = 5_000_000  # of all partitions; more are derived one partition at a time
    max_array_size: int = 12_000  # values times classes; DuckDB rebuilds a constant list for every 2,048 rows
    max_linear_search_size: int = 24  # more values are found by hashing
    max_total_array_size: int = 1_000_000
    max_classes_with_own_array: int = 2  # more share an array of structs, unless the input is dictionary-encoded
    max_classes_pivoted_by_case: int = 12  # more are pivoted through lists
    max_case_branches: int = 8  # a number with more bins is found by nested CASE expressions
    min_grid_edges: int = 16  # from here on, a grid finds a bin faster than CASE expressions
    max_grid_cells: int = 2_000
    typical_document_length: int = 100  # tokens
    min_polynomial_terms: int = 3  # for fewer numbers, the expanded form saves nothing
    min_list_product_size: int = 61  # numbers times classes; from here on, inner products beat written-out sums
    max_prepared_expressions: int = 1_000  # terms times classes; a larger wide query starts slowly even when prepared
    max_literal_parameters: int = 2_000  # a larger model is packed as text for DuckDB

    # Constants. DuckDB parses the text of a list far faster than the rows of VALUES.
    max_values_rows: int = 300


LIMITS = PlannerLimits()
