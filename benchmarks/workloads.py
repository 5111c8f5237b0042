"""Seeded tables to time. Each makes the table `t`, with an `id` and the target `y`."""

from dataclasses import dataclass

VALUES = (2, 3, 4, 5, 8, 12, 20, 50, 200, 1000)
PUNCTUATION = [",", ",", ",", ".", ".", ".", "?", "’s", "-up", "”"]


@dataclass(frozen=True)
class Columns:
    categories: list
    numbers: list
    text: str | None = None
    flags: tuple = ()

    @property
    def features(self):
        return [*self.categories, *self.numbers, *self.flags, *filter(None, [self.text])]


MIXED = Columns([f"k{n}" for n in range(10)], [f"x{n}" for n in range(10)])


def build_uniform_sql(*seeds):
    """SQL for a repeatable number between 0 and 1."""
    return f"((hash(hash({', '.join(map(str, seeds))})) >> 11)::DOUBLE + 0.5e0) / 9007199254740992e0"


def create_mixed_table(db, rows=5_000_000, classes=5, values=VALUES, numbers=10):
    """String columns with these numbers of values, and normal doubles. Each depends a little on the class."""
    typical = "CASE WHEN {} < 0.1 THEN c + {n} ELSE (hash(hash(i, {n})) >> 1)::BIGINT END"
    categories = {
        f"k{n}": f"'v' || {typical.format(build_uniform_sql('i', n, 1), n=n)} % {k}" for n, k in enumerate(values)
    }
    normals = {
        f"x{n}": f"sqrt(-2 * ln({build_uniform_sql('i', n, 2)})) "
        f"* cos(2 * pi() * {build_uniform_sql('i', n, 3)}) + {build_uniform_sql('c', n)}"
        for n in range(numbers)
    }
    columns = ", ".join(f"{sql} AS {name}" for name, sql in (categories | normals).items())
    db.execute(f"""
        CREATE OR REPLACE TABLE t AS SELECT i AS id, {columns}, 'class ' || c AS y
        FROM (SELECT i, (hash(i) % {classes})::BIGINT AS c FROM range({rows}) r(i));
        CHECKPOINT""")
    return Columns(list(categories), list(normals))


def create_flags_table(db, rows=5_000_000, classes=5, count=20):
    """Integer columns of 0 and 1."""
    columns = {
        f"f{n}": f"({build_uniform_sql('i', n)} < 0.2 + 0.4 * {build_uniform_sql('c', n)})::INT" for n in range(count)
    }
    db.execute(f"""
        CREATE OR REPLACE TABLE t AS
        SELECT i AS id, {", ".join(f"{sql} AS {name}" for name, sql in columns.items())}, 'class ' || c AS y
        FROM (SELECT i, (hash(i) % {classes})::BIGINT AS c FROM range({rows}) r(i));
        CHECKPOINT""")
    return Columns([], [], flags=tuple(columns))


def create_text_table(db, rows=200_000, classes=5, words=40, vocabulary=60_000, is_prose=False):
    """Documents of words drawn by Zipf's law, a fifth of them from the class's own ranking.

    In prose, a tenth of the words have a capital, and a fifth punctuation, some of it outside ASCII.
    """
    rank = f"floor(pow({vocabulary}, {build_uniform_sql('i', 'j')}))::BIGINT"
    word = f"'w' || ({rank} + CASE WHEN {build_uniform_sql('j', 'i', 1)} < 0.2 THEN 37 * c ELSE 0 END) % {vocabulary}"
    if is_prose:
        mark = f"{PUNCTUATION}[1 + floor(50 * {build_uniform_sql('i', 'j', 2)})::INT]"
        word = f"concat(CASE WHEN {build_uniform_sql('i', 'j', 3)} < 0.1 THEN upper({word}) ELSE {word} END, {mark})"
    db.execute(f"""
        CREATE OR REPLACE TABLE t AS SELECT i AS id, string_agg({word}, ' ' ORDER BY j) AS body, 'class ' || c AS y
        FROM (SELECT i, (hash(i) % {classes})::BIGINT AS c FROM range({rows}) r(i)), range({words}) s(j)
        GROUP BY i, c ORDER BY i;
        CHECKPOINT""")
    return Columns([], [], "body")
