"""Text cannot become SQL."""

import pytest

from sqlnb.sql import templates


@pytest.mark.parametrize(
    "template",
    [
        "{{ v }}",
        "{{ v|safe }}",
        "{{ (v|literal) ~ v }}",
        "{{ (v|literal) + v }}",
        "{{ [v]|join }}",
        "{{ [v]|commas }}",
        "{% macro m() %}1{% endmacro %}{{ m() ~ v }}",
        "{{ v|bare_identifier }}",
        "{{ v|type }}",
    ],
)
def test_raw_text_cannot_enter_a_template(template):
    with pytest.raises((TypeError, ValueError)):
        templates._environment(None).from_string(template).render(v="1; DROP TABLE t")


def test_literals_are_exact(db):
    sql = templates._environment(None).from_string("SELECT 1-{{ x }}, {{ y }} * {{ y }}, {{ s|literal }}")
    assert db.sql(sql.render(x=-1.5, y=0.1234567890123456, s="it's")).fetchall() == [
        (2.5, 0.1234567890123456**2, "it's")
    ]
