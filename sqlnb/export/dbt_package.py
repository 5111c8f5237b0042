"""The generated half of the dbt package: the library's steps and expressions in one adapter's SQL."""

import json

from sqlnb.export.library import format_steps
from sqlnb.sources.columns import ColumnBinding
from sqlnb.spec.datatypes import TYPE_PATTERNS, Type
from sqlnb.sql.dialects import Dialect
from sqlnb.sql.transpiler import transpile

# By adapter, the query for the name and type of each column of `sqlnb_relation`.
COLUMN_QUERIES = {
    "duckdb": "SELECT column_name, column_type FROM (DESCRIBE FROM sqlnb_relation)",
    "postgres": "SELECT CAST(a.attname AS TEXT), "
    "CASE WHEN t.typcategory = 'E' THEN 'ENUM()' WHEN t.typcategory = 'S' THEN 'text' "
    "ELSE format_type(COALESCE(NULLIF(t.typbasetype, 0), t.oid), NULL) END "
    "FROM pg_attribute AS a JOIN pg_type AS t ON t.oid = a.atttypid "
    "WHERE a.attrelid = CAST('sqlnb_relation' AS regclass) AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum",
}


def format_adapter_macro(dialect: Dialect) -> str:
    """The text of dbt/macros/generated/<dialect>.sql."""
    macros = dialect.macros("library/common")

    def format_expression(macro: str, type_: Type) -> str:
        expression = getattr(macros, macro)(ColumnBinding("sqlnb_column", type_, type_))
        return transpile(f"SELECT {expression}", dialect).removeprefix("SELECT ").strip()

    steps, types = format_steps(dialect, ["fit", "score", "drift"]), list[Type]([*TYPE_PATTERNS, "other"])
    settings = {
        "select_columns": COLUMN_QUERIES[dialect.name],
        "type_patterns": TYPE_PATTERNS,
        "number": format_expression("read_number", "number"),
        "keys": {type_: format_expression("read_key", type_) for type_ in types},
    }
    return "\n".join(
        [
            "{# Generated from sql_templates/library. Do not edit. #}",
            f"{{% macro _get_{dialect.name}_sql() %}}",
            f"{{% set sql = {json.dumps(settings, indent=2, ensure_ascii=False)} %}}",
            *(
                f"\n{{% set step -%}}\n{text}\n{{%- endset %}}\n{{% do sql.update({name}=step) %}}"
                for name, text in steps.items()
            ),
            "{{ return(sql) }}\n{% endmacro %}\n",
        ]
    )
