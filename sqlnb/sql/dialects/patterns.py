"""The regular expression of a token, as each engine can run it."""

import re
import sys
import unicodedata
from functools import cache
from itertools import groupby

from sqlnb.errors import OptionError
from sqlnb.kinds import Tokens

UNICODE_WORD = r"[\p{L}\p{N}_][\p{L}\p{M}\p{N}_]+"
ASCII_WORD = "[a-z0-9_][a-z0-9_]+"
CHARACTER = "[ \t\n\r]+|[^ \t\n\r]"


def get_token_pattern(kind: Tokens, dialect: str, regex: str) -> str:
    if kind.characters:
        return CHARACTER if regex == "ascii" else repr(CHARACTER)[1:-1]  # Escapes keep the SQL on one line.
    if kind.ascii:
        return ASCII_WORD
    if kind.pattern is not None:
        shorthands = r"\\[wWbBdDsS]" if regex == "unicode_classes" else r"\\[wWbBdDsSpP]"
        if regex != "unicode" and (match := re.search(shorthands, kind.pattern)):
            raise OptionError(
                f"{match[0]} in a token pattern means something else on {dialect}. "
                "Spell the characters out, as in [a-z0-9_]."
            )
        return kind.pattern if regex == "ascii" else _remove_captures(kind.pattern)
    if regex == "ascii":
        raise OptionError(
            f"{dialect} has no Unicode classes, so it would cut words differently than training did. "
            "Train with the ASCII tokeniser: Multinomial(ascii=True), or --kind COLUMN=multinomial:ascii."
        )
    return f"[{_format_ranges('LN')}_][{_format_ranges('LMN')}_]+" if regex == "ranges" else UNICODE_WORD


def _remove_captures(pattern: str) -> str:
    """A token is the whole match, but some engines give a group's text if there is one."""
    return re.sub(r"\\.|\[(?:\\.|[^\]])+\]|(\()(?!\?)", lambda match: "(?:" if match[1] else match[0], pattern)


@cache
def _format_ranges(categories: str) -> str:
    """Unicode categories as explicit character ranges, for an engine whose classes depend on the locale."""
    runs = groupby(map(chr, range(sys.maxunicode)), lambda c: unicodedata.category(c)[0] in categories)
    members = (list(run) for inside, run in runs if inside)
    return "".join(run[0] if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in members)
