{# A distribution over counts defines three formulas: the `probability`, the `evidence` that one occurrence, or one unit
   of a number, adds to a score, and the `baseline` that every row with a value adds. If its log likelihood has a part
   that is the same in every class, `log_constant(x)` gives that to `explain`. The formulas read a cell `c`:

   n, value_total            the value's count, or the number's sum, in the class and in all classes
   class_total, grand_total  the same over all of the term's values
   class_rows, all_rows      the rows in which a number or document is not NULL, in the class and in all classes
   vocabulary, alpha         the number of distinct values, and the smoothing #}
{% from "common/log_math.sql" import log %}

{# Laplace smoothing. With no counts and no smoothing, every value is as likely as any other. #}
{% macro probability() -%}
COALESCE((c.n + c.alpha) / NULLIF(c.class_total + c.alpha * c.vocabulary, 0), 1e0 / c.vocabulary)
{%- endmacro %}

{% macro evidence(p) %}{{ log(p) }}{% endmacro %}

{% macro baseline(p) %}0e0{% endmacro %}
