"""The public `Model`: it takes arguments and locks, and leaves the steps to `sqlnb.workflows`."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, Self, Unpack

from sqlnb.analysis import inspection
from sqlnb.analysis.metrics import Evaluation
from sqlnb.engines import Row
from sqlnb.errors import OptionError
from sqlnb.export import script as script_export
from sqlnb.export.dbt import export_dbt
from sqlnb.formatting import Table, TableReprMixin
from sqlnb.kinds import Kind
from sqlnb.parameters.snapshot import ModelSnapshot
from sqlnb.result import Result, Select
from sqlnb.scoring.outputs import OutputOptions
from sqlnb.sources.dependencies import find_input_files
from sqlnb.sources.source import get_access_mode
from sqlnb.spec.dates import get_source_kinds, has_difference_terms
from sqlnb.spec.decisions import DecisionOptions
from sqlnb.spec.model_spec import ModelSpec
from sqlnb.spec.options import Names, list_names
from sqlnb.spec.serialization import deserialize_spec, serialize_spec
from sqlnb.spec.stored_rules import StoredRules
from sqlnb.sql.dialects import get_dialect
from sqlnb.storage.output_table import TableOptions
from sqlnb.storage.repository import ModelRepository
from sqlnb.workflows import drift as drift_workflow
from sqlnb.workflows import predict as predict_workflow
from sqlnb.workflows import results
from sqlnb.workflows.evaluate import evaluate_model
from sqlnb.workflows.export import export_select
from sqlnb.workflows.save import connect_repository, restore_model, save_copy
from sqlnb.workflows.update import merge_models, store_rules, update_model
from sqlnb.workflows.versions import create_version_result, restore_version
lazy from sqlnb.report import write_report


class Model(TableReprMixin):
    """A fitted model. `sqlnb.fit` and `sqlnb.load` make one."""

    def __init__(self, repository: ModelRepository, snapshot: ModelSnapshot) -> None:
        self._repository, self._engine, self._snapshot = repository, repository.engine, snapshot

    @property
    def name(self) -> str:
        return self._repository.name

    @property
    def location(self) -> str:
        """Where the model is stored, without any password."""
        return self._engine.label

    @property
    def rows(self) -> int:
        """The number of training rows."""
        with self._acquire_snapshot() as snapshot:
            return snapshot.summaries[0].non_null_count

    @property
    def target(self) -> str:
        return self.spec.target.name

    @property
    def classes(self) -> list[Any]:
        """The classes in the target's type, in tie-breaking order."""
        with self._acquire_snapshot() as snapshot:
            return [snapshot.spec.parse_class(class_.text) for class_ in snapshot.classes]

    @property
    def kinds(self) -> dict[str, Kind]:
        """Each feature's kind, which equals its name. As `kinds=`, it fits another model with the same bins."""
        return get_source_kinds(self.spec)

    @property
    def spec(self) -> ModelSpec:
        """The full description of the features and settings. Its form may change between releases."""
        with self._acquire_snapshot() as snapshot:
            return snapshot.spec

    @property
    def settings(self) -> dict[str, Any]:
        """The keywords with which `fit` or `cross_validate` would make a model like this one."""
        spec = self.spec
        kinds = get_source_kinds(spec)
        priors = dict(spec.priors) if isinstance(spec.priors, tuple) else spec.priors
        settings = {name: getattr(spec, name) for name in ("alpha", "ddof", "var_smoothing", "weight")}
        settings |= {
            "target": spec.target.name,
            "features": list(dict.fromkeys([*(term.column.source_columns[0].name for term in spec.terms), *kinds])),
            "priors": priors,
            "exact": list(dict.fromkeys(column.name for column in spec.columns if column.matching == "exact")),
        }
        if spec.segment:
            settings |= {"by": [column.name for column in spec.segment_columns], "pooling": spec.pooling}
        tuning: dict[str, Any] = {"tune": True, "max_interactions": spec.max_interactions} if spec.tuning else {}
        if spec.is_tuned_in_sql:  # tune=True does that for segments, and alone adds differences.
            tuning = {"tune": has_difference_terms(spec) or "sql"}
        return settings | {"kinds": kinds} | tuning

    @property
    def version(self) -> int:
        """1 after the first write, and 1 more after each later one."""
        with self._acquire_snapshot() as snapshot:
            return snapshot.version

    @property
    def rules(self) -> DecisionOptions:
        """The stored decision rules, as keywords of `set_rules`."""
        spec = self.spec
        return spec.rules.to_options(spec.parse_class)

    def priors(self) -> Result:
        return self._select_parameters("priors", ["class", "count", "prior"])

    def likelihoods(self) -> Result:
        """The count and smoothed probability of each value or token in each class; for Poisson, the rate."""
        return self._select_parameters("likelihoods", ["feature", "value", "class", "count", "probability"])

    def effects(self) -> Result:
        """A tuned model's tables: what each value of a column or an interaction adds to each class's score."""
        return self._select_parameters("effects", ["feature", "value", "class", "count", "effect"])

    def gaussians(self) -> Result:
        return self._select_parameters("gaussians", ["feature", "class", "count", "mean", "variance"])

    def inspect(self, top: int = 5) -> inspection.Inspection:
        """The features ranked by mutual information with the class, and each class's `top` indicative values."""
        with self._acquire_snapshot() as snapshot:
            return inspection.inspect_model(snapshot, self.name, top)

    def predict(
        self,
        source: Any,
        *,
        keep: Names | None = None,
        probabilities: bool = False,
        reasons: int = 0,
        reasons_for: Any = None,
        contributions: bool = False,
        prefix: str = "",
        version_column: str | None = None,
        into: str | None = None,
        if_exists: Literal["error", "replace", "append", "merge"] = "error",
        key: Names = (),
        **decision: Unpack[DecisionOptions],
    ) -> Result:
        """One row per input row: its columns (or `keep`), `prediction` and `confidence`.

        `probabilities` adds `p_<class>`; `reasons=n` adds the n features that most favoured the prediction
        over the runner-up; `contributions` adds each feature's part of those log odds; `reasons_for` names a class
        to take the prediction's place in both; `into` writes a table, which `if_exists="merge"` updates by `key`.
        `version_column` names a column for the version that scored the row.
        See `DecisionOptions` for threshold, costs, min_confidence and top.
        """
        table_options = TableOptions(into, if_exists, list_names(key))
        predict_options = predict_workflow.PredictOptions(
            keep,
            OutputOptions(probabilities, reasons, reasons_for, contributions, prefix),
            decision,
            ordered=into is None,
            version_column=version_column,
        )
        compile_query = partial(predict_workflow.build_prediction_select, predict_options=predict_options)
        if into is None:
            return self._create_result(source, compile_query, keep=keep, is_row_aligned=True)
        with self._acquire_snapshot("write") as snapshot:
            return results.write_result_table(snapshot, source, compile_query, table_options)

    def explain(self, source: Any, *, keep: Names = ()) -> Result:
        """Rows of `row`, `class`, `feature`, `value` and `log_probability`, with the columns in `keep`.

        The sum for a row and class is the log of prior times likelihood.
        """
        return self._create_result(source, partial(predict_workflow.build_explanation_select, keep=keep))

    def evaluate(self, source: Any, *, by: str | None = None, **decision: Unpack[DecisionOptions]) -> Evaluation:
        """Measures the model on labelled rows. If they have the model's weight column, it applies.

        `by` names a column, and the result's `by` then has an `Evaluation` for each of its values.
        """
        with self._acquire_snapshot(get_access_mode(source)) as snapshot:
            return evaluate_model(snapshot, source, snapshot.spec.rules.merge(decision), by)

    def measure_drift(self, source: Any) -> Result:
        """A row per feature that compares the rows of `source` with the training rows. It needs no labels."""
        return self._create_result(source, drift_workflow.build_drift_select)

    def update(self, source: Any, *, forget: Any = None, batch: str | None = None) -> Self:
        """Adds the rows of `source` and, in the same write, subtracts those of `forget`.

        A `batch` name that the model already has raises `DuplicateBatchError`, so a retry cannot count twice.
        """
        return self._apply_changes([(1, source)] + [(-1, forget)] * (forget is not None), batch)

    def forget(self, source: Any, *, batch: str | None = None) -> Self:
        """Subtracts rows that the model was trained on, and deletes the retained versions, which may hold them."""
        return self._apply_changes([(-1, source)], batch)

    def merge(self, other: Model) -> Self:
        """Adds the statistics of another model with the same features and settings."""
        if not isinstance(other, Model) or other is self:
            raise OptionError("merge takes another model, as made by sqlnb.fit or sqlnb.load.")
        with other._acquire_snapshot() as other_snapshot, self._acquire_for_write() as snapshot:
            self._snapshot = merge_models(self._repository, snapshot, other_snapshot)
        return self

    def set_rules(
        self,
        *,
        threshold: float | Mapping[Any, float] | None = None,
        costs: Mapping[Any, Any] | None = None,
        min_confidence: float | None = None,
    ) -> Self:
        """Replaces the stored decision rules, or without arguments clears them. See `DecisionOptions`.

        `predict`, `evaluate`, the macros and the exports apply them, unless a call gives its own.
        """
        decision = DecisionOptions(threshold=threshold, costs=costs, min_confidence=min_confidence)
        with self._acquire_for_write() as snapshot:
            self._snapshot = store_rules(self._repository, snapshot, decision)
        return self

    def list_versions(self) -> Result:
        """A row per write: `version`, `time` (UTC), `operation`, `rows`, `sqlnb_version`, `status`, `restored_version`.

        The status is `current`, `retained` or `discarded`.
        """
        with self._engine.acquire_connection("read"):
            return create_version_result(self._repository.read_history())

    def rollback(self, version: int) -> Self:
        """Publishes a retained version's state, with its rules and batches, as a new version."""
        with self._acquire_for_write() as snapshot:
            self._snapshot = restore_version(self._repository, snapshot, version)
        return self

    def save(self, db: Any, name: str | None = None, *, dialect: str | None = None, replace: bool = False) -> Model:
        """Copies the model into another database, of any engine, and returns the copy."""
        name = self.name if name is None else name
        with self._acquire_snapshot() as snapshot, connect_repository(db, name, dialect, create=True) as repository:
            return Model(repository, save_copy(repository, snapshot, overwrite=replace))

    def sql(
        self,
        table: str,
        *,
        dialect: str = "duckdb",
        keep: Names | None = None,
        probabilities: bool = False,
        reasons: int = 0,
        reasons_for: Any = None,
        contributions: bool = False,
        prefix: str = "",
        types: Mapping[str, str] | None = None,
        columns: Mapping[str, str] | None = None,
        stored: bool | str = False,
        **decision: Unpack[DecisionOptions],
    ) -> str:
        """One SELECT that scores `table`, with the model inside it.

        `types` and `columns` give a feature's SQL type and exact name there, where they differ from training.
        `stored` reads the tables that `script` makes instead; it may be the name that they were given.
        """
        with self._acquire_snapshot() as snapshot:
            return export_select(
                snapshot,
                self.name,
                table,
                dialect=dialect,
                keep=keep,
                probabilities=probabilities,
                reasons=reasons,
                reasons_for=reasons_for,
                contributions=contributions,
                prefix=prefix,
                types=types,
                columns=columns,
                stored=stored,
                **decision,
            )

    def drift_sql(
        self,
        table: str,
        *,
        dialect: str = "duckdb",
        types: Mapping[str, str] | None = None,
        columns: Mapping[str, str] | None = None,
    ) -> str:
        """One SELECT that gives the result of `measure_drift` for `table`, with the training statistics inside it."""
        with self._acquire_snapshot() as snapshot:
            return drift_workflow.export_drift_select(snapshot, self.name, table, dialect, types or {}, columns or {})

    def script(self, *, dialect: str = "duckdb", name: str | None = None) -> list[str]:
        """Statements that build this model's tables in another database, replacing any of their names."""
        with self._acquire_snapshot() as snapshot:
            return script_export.format_model_script(snapshot, get_dialect(dialect), name or self.name)

    def dbt(self, folder: str | os.PathLike[str], table: str, *, dialect: str = "duckdb", **options: Any) -> Path:
        """Writes `sql` as one dbt model that scores `table`, a `ref('model')` or `source('source', 'table')`."""
        return export_dbt(folder, table, dialect, self.name, partial(self.sql, dialect=dialect, **options))

    def report(
        self,
        path: str | os.PathLike[str],
        source: Any = None,
        *,
        drift: Any = None,
        **decision: Unpack[DecisionOptions],
    ) -> None:
        """Writes one self-contained HTML page.

        Labelled rows in `source` add an evaluation under the decision rules, and rows in `drift` a drift section.
        """
        with self._acquire_snapshot(get_access_mode(source, drift)) as snapshot:
            write_report(snapshot, self.name, Path(path), source, drift, decision)

    def close(self) -> None:
        """Releases the model's resources. A connection that you passed stays open."""
        self._engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        """An unpickled model is in memory, wherever the original was stored."""
        with self._acquire_snapshot() as snapshot:
            return _unpickled, (
                self.name,
                serialize_spec(snapshot.spec),
                snapshot.fetch_statistics(),
                snapshot.fetch_corrections(),
            )

    def tables(self) -> list[Table]:
        with self._acquire_snapshot() as snapshot:
            return inspection.build_overview(snapshot, self.name)

    @contextmanager
    def _acquire_snapshot(self, access: Literal["memory", "read", "write"] = "memory") -> Iterator[ModelSnapshot]:
        """Holds the connection. If scoring reads the stored tables directly, the snapshot is their latest revision."""
        with self._engine.acquire_connection(access):
            if self._engine.is_shared and self._snapshot.revision:
                self._snapshot = self._repository.refresh_snapshot(self._snapshot)
            yield self._snapshot

    @contextmanager
    def _acquire_for_write(self) -> Iterator[ModelSnapshot]:
        """Holds the write lock and reloads the snapshot, so that another writer's change is not lost."""
        with self._engine.acquire_connection("write"), self._repository.lock_snapshot(self._snapshot) as self._snapshot:
            yield self._snapshot

    def _apply_changes(self, changes: list[tuple[int, Any]], batch: str | None) -> Self:
        with self._acquire_for_write() as snapshot:
            self._snapshot = update_model(self._repository, snapshot, changes, batch)
        return self

    def _create_result(
        self,
        source: Any,
        compile_query: results.QueryCompiler,
        *,
        keep: Names | None = None,
        is_row_aligned: bool = False,
    ) -> Result:
        with self._acquire_snapshot(get_access_mode(source)) as snapshot:
            return results.create_lazy_result(
                snapshot, self._acquire_snapshot, source, compile_query, keep=keep, is_row_aligned=is_row_aligned
            )

    def _fetch_fitted(self) -> tuple[ModelSpec, list[Row]]:
        """What `fit(tune=model)` reuses: the spec and the corrections, of one revision."""
        with self._acquire_snapshot() as snapshot:
            return replace(snapshot.spec, rules=StoredRules()), snapshot.fetch_corrections()

    def _find_input_files(self, *sources: Any) -> Iterator[Path]:
        """The files that an output computed from `sources` must not replace."""
        return find_input_files(self._engine, *sources)

    def _select_parameters(self, role: str, columns: list[str]) -> Result:
        def get_query() -> Select:
            with self._acquire_snapshot() as snapshot:
                names = ["segment", *columns] if snapshot.spec.segment else columns
                return Select(inspection.select_parameter_table(snapshot, role), names)

        return Result(self._engine, get_query)


def _unpickled(name: str, spec_json: str, rows: list[Row], correction_rows: Sequence[Row] = ()) -> Model:
    """Stored pickles refer to this function by its module and name, so neither may change."""
    with connect_repository(None, name, None) as repository:
        return Model(repository, restore_model(repository, deserialize_spec(spec_json), rows, correction_rows))
