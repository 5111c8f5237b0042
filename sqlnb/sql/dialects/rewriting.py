"""The type of a rewrite rule, and what the rules of several dialects share.

A rule corrects sqlglot's output for one engine. It is called for each node of the syntax tree, children first,
and returns a replacement node, replacement SQL text, or None to keep the node, which it may modify.
"""

from collections.abc import Callable

lazy from sqlglot import exp
lazy from sqlglot.generator import Generator

type Node = exp.Expr
type Generate = Callable[[Node], str]  # a node as SQL text in the target dialect
type RewriteRule = Callable[[Node, Generate], Node | str | None]


def create_raw_node(text: str) -> Node:
    # Pretty printing would indent each line, even inside a string.
    return exp.Var(this=text.replace("\n", Generator.SENTINEL_LINE_BREAK))


def is_text_literal(node: Node) -> bool:
    """False for the first argument of a placeholder, which is a function name or SQL."""
    in_placeholder = isinstance(node.parent, exp.Anonymous) and node.parent.name.startswith("NB_") and node.index == 0
    return isinstance(node, exp.Literal) and node.is_string and not in_placeholder


def format_rows(values: Node, generate: Generate, prefix: str = "") -> str:
    return ",\n".join(prefix + generate(row) for row in values.expressions)


def cast_float_literals(node: Node, generate: Generate) -> Node | None:
    """For an engine that reads a number with an exponent as a DECIMAL, whose arithmetic loses digits.

    The sign goes inside the cast, so that a row of VALUES holds only constants.
    """
    if isinstance(node, exp.Literal) and not node.is_string and "e" in node.name:
        return exp.cast(exp.Literal.string(node.name), "DOUBLE")
    if isinstance(node, exp.Neg) and isinstance(cast := node.this, exp.Cast) and cast.this.is_string:
        return exp.cast(exp.Literal.string(f"-{cast.this.name}"), "DOUBLE")
    return None
