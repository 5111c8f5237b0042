"""A million rows of the mixed workload inside PostgreSQL and Spark, beside what their users would otherwise do."""

import io
import os
import sys
import tempfile

import numpy as np
import workloads
from jobs import fit
from timing import compare_times

ROWS = 1_000_000
INTO = {"keep": "id", "into": "scored", "if_exists": "replace"}


def benchmark_postgres(local):
    """The peer copies the rows out, and its predictions back in."""
    if not (url := os.environ.get("SQLNB_BENCHMARK_POSTGRES")):
        print("Skipping PostgreSQL: SQLNB_BENCHMARK_POSTGRES is not set.", file=sys.stderr)
        return
    import psycopg
    import pyarrow.csv
    from peers import NaiveBayes

    columns = workloads.create_mixed_table(local, ROWS)

    def copy_in(name, table):
        types = {"int64": "BIGINT", "double": "DOUBLE PRECISION"}
        fields = ", ".join(f"{field.name} {types.get(str(field.type), 'TEXT')}" for field in table.schema)
        db.execute(f"DROP TABLE IF EXISTS {name}; CREATE TABLE {name} ({fields})")
        pyarrow.csv.write_csv(table, text := io.BytesIO())
        with db.cursor().copy(f"COPY {name} FROM STDIN (FORMAT csv, HEADER)") as copy:
            copy.write(text.getbuffer())

    def copy_out():
        with db.cursor().copy("COPY t TO STDOUT (FORMAT csv, HEADER)") as copy:
            return pyarrow.csv.read_csv(io.BytesIO(b"".join(copy)))

    with psycopg.connect(url, autocommit=True) as db:
        db.execute("CREATE SCHEMA sqlnb_benchmark; SET search_path = sqlnb_benchmark")
        try:
            copy_in("t", local.table("t").to_arrow_table())
            db.execute("VACUUM ANALYZE t")
            model, peer = compare_times(
                "PostgreSQL: fit", "export route", lambda: fit(db), lambda: NaiveBayes(columns).fit(copy_out())
            )
            compare_times(
                "PostgreSQL: predict into a table",
                "export route",
                lambda: model.predict("t", **INTO),
                lambda: copy_in("theirs", peer.predict(copy_out())),
            )
            same = "a.prediction = b.prediction AND abs(a.confidence - b.confidence) < 1e-8"
            assert db.execute(f"SELECT count(*) FROM scored a JOIN theirs b USING (id) WHERE {same}").fetchall() == [
                (ROWS,)
            ]
        finally:
            db.execute("DROP SCHEMA sqlnb_benchmark CASCADE")


def benchmark_spark(local):
    with tempfile.TemporaryDirectory() as directory:
        compare_with_mllib(directory, local, workloads.create_mixed_table(local, ROWS))


def compare_with_mllib(directory, local, columns):
    """MLlib has no mixed model, so the peer sums a Gaussian one and a multinomial one over one-hot categories."""
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    from pyspark.ml import Pipeline, classification, feature
    from pyspark.ml.functions import vector_to_array
    from pyspark.sql import SparkSession
    from pyspark.sql import functions as f

    settings = {"ui.enabled": "false", "ui.showConsoleProgress": "false", "driver.memory": "6g"}
    settings |= {"sql.shuffle.partitions": "2", "sql.warehouse.dir": directory}
    db = (
        SparkSession.builder.master("local[*]").config(map={f"spark.{k}": v for k, v in settings.items()}).getOrCreate()
    )
    db.sparkContext.setLogLevel("ERROR")
    local.table("t").to_parquet(f"{directory}/rows.parquet")
    db.read.parquet(f"{directory}/rows.parquet").write.saveAsTable("t")

    def build_estimator(kind, features):
        outputs = {"rawPredictionCol": f"{kind}_score", "probabilityCol": "", "predictionCol": ""}
        return classification.NaiveBayes(modelType=kind, featuresCol=features, **outputs)

    indexed, one_hot = ([f"{name}_{step}" for name in columns.categories] for step in ("index", "hot"))
    pipeline = Pipeline(
        stages=[
            feature.StringIndexer(
                inputCols=[*columns.categories, "y"], outputCols=[*indexed, "label"], stringOrderType="alphabetAsc"
            ),
            feature.OneHotEncoder(inputCols=indexed, outputCols=one_hot, dropLast=False),
            feature.VectorAssembler(inputCols=one_hot, outputCol="categories"),
            feature.VectorAssembler(inputCols=columns.numbers, outputCol="numbers"),
            build_estimator("multinomial", "categories"),
            build_estimator("gaussian", "numbers"),
        ]
    )

    def predict_with_peer():
        counted, normal = (vector_to_array(f.col(f"{kind}_score")) for kind in ("multinomial", "gaussian"))
        scored = peer.transform(db.table("t")).select("id", counted.alias("a"), normal.alias("b"))
        scores = f.array(*(f.col("a")[k] + f.col("b")[k] - float(p) for k, p in enumerate(peer.stages[-1].pi)))
        best = scored.select("id", scores.alias("s")).select(
            "id", (f.array_position("s", f.array_max("s")) - 1).alias("best")
        )
        best.write.saveAsTable("theirs", mode="overwrite")

    model, peer = compare_times("Spark: fit", "MLlib", lambda: fit(db), lambda: pipeline.fit(db.table("t")))
    compare_times("Spark: predict into a table", "MLlib", lambda: model.predict("t", **INTO), predict_with_peer)
    [(agreement_rate,)] = db.sql(
        "SELECT avg(int(prediction = 'class ' || best)) FROM scored JOIN theirs USING (id)"
    ).collect()
    assert np.isclose(agreement_rate, 1, atol=1e-3), agreement_rate  # MLlib smooths its priors and variances.
    db.stop()
