"""Transpiles the templates' SQL to a dialect, with sqlglot and the dialect's rewrite rules."""

lazy import sqlglot
lazy from sqlglot import exp
lazy from sqlglot.generator import Generator

from sqlnb.sql.dialects.base import Dialect
from sqlnb.sql.dialects.rewriting import Generate, Node, create_raw_node
from sqlnb.sql.layout import LINE_WIDTH, compact_layout


def transpile(statement: str, dialect: Dialect, *, pretty: bool = False) -> str:
    """`statement` in `dialect`. For DuckDB without `pretty` it is returned as it is, and sqlglot is not imported."""
    if dialect.is_native and not pretty:
        return statement
    (tree,) = sqlglot.parse(statement, read="duckdb")
    assert tree is not None

    def generate(node: Node, *, pretty: bool = False) -> str:
        level = sqlglot.ErrorLevel.RAISE
        return node.sql(dialect.name, copy=False, pretty=pretty, max_text_width=LINE_WIDTH, unsupported_level=level)

    is_compacted = pretty and not any("\n" in node.name for node in tree.find_all(exp.Literal, exp.Identifier))
    for cte in tree.find_all(exp.CTE):  # sqlglot would print a stage's comment between its name and AS.
        cte.this.add_comments(cte.args["alias"].pop_comments())
    target = sqlglot.Dialect.get_or_raise(dialect.name)
    # Children come first, so that a placeholder's arguments are already rewritten.
    for node in reversed(list(tree.walk())):
        if not dialect.is_native:
            _remove_null_handling(node, target)
        replacement = _expand_placeholder(node, dialect, generate)
        for rule in dialect.rewrite_rules:
            replacement = replacement or rule(node, generate)
        if replacement is not None:
            replacement = create_raw_node(replacement) if isinstance(replacement, str) else replacement
            node.replace(replacement)
            tree = replacement if node is tree else tree
    text = generate(tree, pretty=pretty).replace(Generator.SENTINEL_LINE_BREAK, "\n")
    if is_compacted:
        text = compact_layout(text, dialect.name)
    return f"{text}\n{dialect.select_suffix}" if dialect.select_suffix and tree.find(exp.Select) else text


def _expand_placeholder(node: Node, dialect: Dialect, generate: Generate) -> Node | str | None:
    """Expands what `Dialect.call`, `join` and `verbatim` return."""
    if _is_call(node, "NB_VERBATIM"):
        needs_alias = isinstance(node.parent, exp.Table) and not node.parent.alias
        return str(node.expressions[0].name) + " AS nb_relation" * needs_alias
    if _is_call(node, "NB_NATIVE") and not isinstance(node.parent, exp.Table):
        return _format_native_call(node, dialect, generate)
    if isinstance(node, exp.Join) and _is_call(node.this.this, "NB_NATIVE"):
        kind, _, relation = _format_native_call(node.this.this, dialect, generate).rpartition("JOIN ")
        return exp.Join(this=create_raw_node(relation), kind=kind.strip() or None)  # With no kind, it is a comma.
    return None


def _is_call(node: object, name: str) -> bool:
    return isinstance(node, exp.Anonymous) and node.name == name


def _format_native_call(placeholder: Node, dialect: Dialect, generate: Generate) -> str:
    name, *arguments = placeholder.expressions
    texts = [f"({generate(a)})" if isinstance(a, exp.Binary | exp.Predicate) else generate(a) for a in arguments]
    return dialect.functions[name.name].format(*texts)


def _remove_null_handling(node: Node, target: sqlglot.Dialect) -> None:
    """The templates do not depend on it, and emulating DuckDB's makes the SQL long or unsupported."""
    if isinstance(node, exp.Greatest | exp.Least):
        node.set("ignore_nulls", target.LEAST_GREATEST_IGNORES_NULLS)
    elif isinstance(node, exp.Ordered):
        nulls_first_ordering = "nulls_are_large" if node.args.get("desc") else "nulls_are_small"
        node.set("nulls_first", nulls_first_ordering == target.NULL_ORDERING)
