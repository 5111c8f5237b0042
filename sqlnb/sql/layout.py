"""Compacts sqlglot's pretty output, which breaks a line at every parenthesis and never within a sum.

Only whitespace between tokens changes, so no token of the input may span lines.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from itertools import pairwise

lazy import sqlglot

LINE_WIDTH = 160
MAX_LINE_LENGTH = 200
INDENT = "  "
NESTING = {"(": 1, "[": 1, "CASE": 1, ")": -1, "]": -1, "END": -1}
BREAK_BEFORE = {"+", "*", "||", "AND", "OR", "WHEN", "THEN", "ELSE", "AS"}


def compact_layout(text: str, dialect_name: str) -> str:
    lines: list[str] = []
    for line in text.split("\n"):
        lines.append(line)
        if line.lstrip().startswith((")", "]", "END")):
            _fold_last_block(lines)
    lines = _join_lines(lines, _can_continue, LINE_WIDTH)
    lines = [part for line in lines for part in _wrap_line(line, dialect_name)]
    return "\n".join(_join_lines(lines, _is_fragment, MAX_LINE_LENGTH))


def _join_lines(lines: list[str], can_join: Callable[[str, str], bool], width: int) -> list[str]:
    joined = lines[:1]
    for previous, line in pairwise(lines):
        if len(joined[-1]) + len(line.lstrip()) < width and can_join(previous, line):
            joined[-1] += f" {line.lstrip()}"
        else:
            joined.append(line)
    return joined


def _get_depth(line: str) -> int:
    return len(line) - len(line.lstrip(" "))


def _fold_last_block(lines: list[str]) -> None:
    """Puts the block that the last line closes on one line, unless it is a CTE, or a subquery or CASE that is long."""
    start, depth = len(lines) - 2, _get_depth(lines[-1])
    while start >= 0 and _get_depth(lines[start]) > depth:
        start -= 1
    if start < 0 or depth == 0 or _get_depth(lines[start]) != depth:
        return
    parts = [lines[start], *map(str.lstrip, lines[start + 1 :])]
    folded = parts[0] + "".join(
        part if previous.endswith(("(", "[")) or part.startswith((")", "]")) else f" {part}"
        for previous, part in pairwise(parts)
    )
    is_expression = not parts[-1].startswith("END") and not any(part.startswith("SELECT") for part in parts)
    if len(folded) <= LINE_WIDTH or is_expression:  # A long expression is wrapped later, between its operands.
        lines[start:] = [folded]


def _can_continue(previous: str, line: str) -> bool:
    """Whether `line` reads well at the end of the line before it."""
    if previous.endswith(("CASE", "WHERE")):
        return True
    if line.endswith(("(", "[", "CASE")):
        return False
    is_next_item = previous.endswith(",") and _get_depth(previous) == _get_depth(line)
    return is_next_item or line.lstrip().startswith(("THEN ", "ELSE ", "ON "))


def _is_fragment(previous: str, line: str) -> bool:
    """Whether one of the two lines is too short a part of an expression or clause to stand alone."""
    return previous.strip() == "SELECT" or bool(
        re.match(r" *(END|ELSE .{1,20}$|AS |EXCLUDE |EXCEPT \(|r\.\*$|\) IS NULL$)", line)
    )


def _wrap_line(line: str, dialect_name: str) -> list[str]:
    if len(line) <= MAX_LINE_LENGTH:
        return [line]
    nesting, spaces = 0, {}  # the nesting level of each space at which the line may break
    for left, right in pairwise(sqlglot.tokenize(line, dialect_name)):
        nesting += NESTING.get(line[left.start : left.end + 1], 0)
        if line[left.end + 1 : right.start] == " " and (left.text == "," or right.text in BREAK_BEFORE):
            spaces[left.end + 1] = nesting
    first, *rest = pairwise([0, *_choose_breaks(spaces, 0, len(line)), len(line)])
    return [line[: first[1]], *(" " * _get_depth(line) + INDENT + line[start + 1 : end] for start, end in rest)]


def _choose_breaks(spaces: dict[int, int], start: int, end: int) -> list[int]:
    """Fills lines at the outermost nesting level, and descends only into a part that is too long by itself."""
    if end - start <= LINE_WIDTH or not spaces:
        return []
    outermost, offsets = min(spaces.values()), list(spaces)
    bounds = [start, *(offset for offset in offsets if spaces[offset] == outermost), end]
    breaks: list[int] = []
    for left, right in pairwise(bounds):
        if left != start and right - (breaks[-1] if breaks else start) > LINE_WIDTH:
            breaks.append(left)
        inner = offsets[bisect_right(offsets, left) : bisect_left(offsets, right)]
        breaks += _choose_breaks({offset: spaces[offset] for offset in inner}, left, right)
    return breaks
