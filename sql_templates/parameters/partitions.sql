{# Partition keys: non-null columns whose every combination is a separate model. With no keys, these are empty. #}

{# The `keys` of the table `alias`, each followed by a comma, to start a list of columns. #}
{% macro key_columns(keys, alias) %}{% for key in keys %}{{ (alias ~ "." ~ key)|bare_identifier }}, {% endfor %}{% endmacro %}

{# Continues a join condition on the tables `left` and `right`. #}
{% macro and_same_partition(keys, left, right) -%}
{% for key in keys %} AND {{ (left ~ "." ~ key)|bare_identifier }} = {{ (right ~ "." ~ key)|bare_identifier }}{% endfor -%}
{%- endmacro %}

{# Pairs each row of `left` with every row of `relation` in its partition. #}
{% macro join_partition(keys, left, relation, alias) -%}
{% if keys %}JOIN {{ relation }} AS {{ alias|bare_identifier }} ON 1 = 1{{ and_same_partition(keys, alias, left) }}
{%- else %}CROSS JOIN {{ relation }} AS {{ alias|bare_identifier }}{% endif -%}
{%- endmacro %}

{# Starts the specification of a window that spans one partition. #}
{% macro partition_by(keys, alias) -%}
{% for key in keys %}{% if loop.first %}PARTITION BY {% else %}, {% endif %}{{ (alias ~ "." ~ key)|bare_identifier }}{% endfor -%}
{%- endmacro %}
