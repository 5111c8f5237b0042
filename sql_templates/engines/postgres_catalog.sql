{# PostgreSQL's forms of the queries in information_schema.sql. #}

{% macro _oid(parts) %}to_regclass({{ parts|qualified|literal }}){% endmacro %}

{% macro select_table_names(schema) -%}
SELECT c.relname, c.relkind IN ('r', 'p') AS is_table
FROM pg_catalog.pg_class AS c JOIN pg_catalog.pg_namespace AS n ON n.oid = c.relnamespace
WHERE n.nspname = {% if schema %}{{ schema[-1]|literal }}{% else %}CURRENT_SCHEMA(){% endif %} AND c.relkind IN ('r', 'p', 'v', 'm', 'f')
{%- endmacro %}

{% macro select_schema_names() -%}
SELECT n.nspname FROM pg_catalog.pg_namespace AS n WHERE LEFT(n.nspname, 3) <> 'pg_' AND n.nspname <> 'information_schema'
{%- endmacro %}

{# With the `position`, which export/ownership.sql needs where views are bound to tables. #}
{% macro select_column_names(parts) -%}
SELECT c.attname AS column_name, c.attnum AS position FROM pg_catalog.pg_attribute AS c
WHERE c.attrelid = {{ _oid(parts) }} AND c.attnum > 0 AND NOT c.attisdropped
{%- endmacro %}

{# A grant that a new table would get by default is not lost. #}
{% macro select_dependents(parts) -%}
SELECT CASE WHEN k.confrelid = d.refobjid THEN 'foreign key' ELSE '' END AS kind,
  REPLACE(pg_describe_object(d.classid, d.objid, 0), 'rule _RETURN on ', '') AS name
FROM pg_catalog.pg_depend AS d
LEFT JOIN pg_catalog.pg_constraint AS k ON d.classid = to_regclass('pg_constraint') AND k.oid = d.objid
WHERE d.refclassid = to_regclass('pg_class') AND d.refobjid = {{ _oid(parts) }} AND d.deptype IN ('n', 'a')
UNION
SELECT 'grant to', CASE WHEN g.grantee = 0 THEN 'PUBLIC' ELSE pg_get_userbyid(g.grantee) END
FROM pg_catalog.pg_class AS c CROSS JOIN LATERAL aclexplode(c.relacl) AS g
WHERE c.oid = {{ _oid(parts) }} AND g.grantee <> c.relowner AND NOT EXISTS (
  SELECT 1 FROM pg_catalog.pg_default_acl AS a CROSS JOIN LATERAL aclexplode(a.defaclacl) AS e
  WHERE a.defaclobjtype = 'r' AND pg_get_userbyid(a.defaclrole) = CURRENT_USER AND a.defaclnamespace IN (0, c.relnamespace)
    AND e.grantee = g.grantee AND e.privilege_type = g.privilege_type
)
UNION
SELECT 'grant on the column', a.attname FROM pg_catalog.pg_attribute AS a
WHERE a.attrelid = {{ _oid(parts) }} AND a.attacl IS NOT NULL
{%- endmacro %}
