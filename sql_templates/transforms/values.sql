{# A row's features, as training and scoring both read them. Without `aliases`, a term's column is its `term_alias`. #}
{% from "common/conversions.sql" import as_key, key_text %}

{% macro transform_column(term, column) -%}
{{ transform(term.transform.name).apply(column, term) }}
{%- endmacro %}

{# The text under which a row of `r` is counted and looked up. #}
{% macro value(term, bindings, aliases=none) -%}
{% if term.components -%}
  {% set joined %}{% for part in term.components %}{{ _part(part, bindings, aliases) }}{% if not loop.last %} || ' & ' || {% endif %}{% endfor %}{% endset -%}
  {# A key has no final period, so neither has a part of one. #}
  {% set joined %}{% if term.is_normalized %}REPLACE({{ joined }}, '. & ', ' & '){% else %}{{ joined }}{% endif %}{% endset -%}
  {{ dialect.call("exact", joined) }}
{%- else -%}
  {% set key %}r.{% if aliases %}{{ aliases.for_term("value", term) }}{% else %}{{ term|term_alias }}{% endif %}{% endset -%}
  {% set column = bindings[term.column.name] -%}
  {% if term.kind.name == "categorical" -%}
    {% set key = key_text(column, as_key(column.with_sql(key)) if dialect.has_typed_keys and column.is_numeric else key) -%}
  {% endif -%}
  {% if term.kind.missing %}COALESCE({{ key }}, '(missing)'){% else %}{{ key }}{% endif %}
{%- endif %}
{%- endmacro %}

{# An ampersand in the data becomes a full-width one, so that it cannot be taken for the separator. #}
{% macro _part(part, bindings, aliases) -%}
{% if part.kind == "categorical" and bindings[part.column.name].is_escaped -%}
  REPLACE({{ value(part, bindings, aliases) }}, '&', '＆')
{%- else %}{{ value(part, bindings, aliases) }}{% endif %}
{%- endmacro %}
