"""Compares SQL token by token, so that white space, comments and the case of keywords do not matter.

A syntax tree would lose the spelling of quotes, escapes and function names, which is what differs between dialects.
"""

import sqlglot
from sqlglot.tokens import TokenType

STRING_TYPES = {token_type for token_type in TokenType if token_type.name.endswith("STRING")}


def split_tokens(sql, dialect, *, mask_strings=False):
    """Strings and quoted identifiers as they are written, and all other tokens in upper case."""
    tokens = []
    for token in sqlglot.tokenize(sql, dialect):
        text = sql[token.start : token.end + 1]
        if token.token_type in STRING_TYPES:
            tokens.append("''" if mask_strings else text)
        else:
            tokens += [text] if token.token_type == TokenType.IDENTIFIER else text.upper().split()
    return tokens


def contains_tokens(sql, fragment, dialect):
    """Whether the tokens of `fragment` are consecutive tokens of `sql`."""
    tokens, expected = split_tokens(sql, dialect), split_tokens(fragment, dialect)
    return any(tokens[index : index + len(expected)] == expected for index in range(len(tokens)))
