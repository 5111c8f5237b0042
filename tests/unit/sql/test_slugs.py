"""Aliases are distinct plain identifiers, whatever the names that they come from."""

from sqlnb.sql.fragments import create_slugs


def test_slugs_keep_the_letters_and_digits_of_a_name():
    assert create_slugs(["Monthly Charges ($)", "Größe", 'a"; DROP']) == ["monthly_charges", "groe", "a_drop"]


def test_names_with_one_slug_get_distinct_slugs():
    assert create_slugs(["a_3", "a", "A", "年齢", "4", "x" * 30, "x" * 31]) == [
        *["a_3", "a", "a_3_3", "4", "4_5"],
        *["x" * 20, "x" * 20 + "_7"],
    ]
