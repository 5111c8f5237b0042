"""SQL aliases from the names of columns and classes."""

from collections.abc import Iterable, Sequence

from sqlnb.spec.datatypes import ClassLabel
from sqlnb.spec.model_spec import Term
from sqlnb.sql.fragments import Sql, create_slugs


class Aliases:
    """An alias is `nb_<role>_<slug>`. A role is one word and a slug is unique, so no two aliases collide."""

    def __init__(self, terms: Iterable[Term], classes: Iterable[ClassLabel]) -> None:
        term_names = {part.id: part.name for term in terms for part in (term, *term.components)}
        class_names = {class_.id: class_.text for class_ in classes}
        self._terms = dict(zip(term_names, create_slugs(term_names.values()), strict=True))
        self._classes = dict(zip(class_names, create_slugs(class_names.values()), strict=True))

    def for_term(self, role: str, term: Term) -> Sql:
        return Sql(f"nb_{role}_{self._terms[term.id]}")

    def for_class(self, role: str, class_: ClassLabel) -> Sql:
        return Sql(f"nb_{role}_{self._classes[class_.id]}")

    def for_evidence(self, term: Term, class_: ClassLabel) -> Sql:
        """No slug has two underscores in a row."""
        return Sql(f"nb_term_{self._terms[term.id]}__{self._classes[class_.id]}")

    @staticmethod
    def for_kept_columns(names: Sequence[str]) -> dict[Sql, str]:
        return {Sql(f"nb_keep_{slug}"): name for slug, name in zip(create_slugs(names), names, strict=True)}
