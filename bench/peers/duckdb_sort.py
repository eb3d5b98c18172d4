"""Sorts Parquet with DuckDB in 256 MiB: duckdb_sort MODE INPUT OUTPUT SCRATCH."""

import sys

import duckdb

from peers.stopwatch import stopwatch

QUERIES = {
    "sort": "SELECT * FROM read_parquet($input) ORDER BY key",
    "count": "SELECT key, count(*) FROM read_parquet($input) GROUP BY key ORDER BY key",
    "argsort": "SELECT file_row_number FROM read_parquet($input, file_row_number = true)"
    " ORDER BY key",
    "sum": "SELECT key, sum(value)::UBIGINT FROM read_parquet($input) GROUP BY key ORDER BY key",
    "shuffle": "SELECT * FROM read_parquet($input) ORDER BY random()",
}

if __name__ == "__main__":
    mode, source, target, scratch = sys.argv[1:]
    database = duckdb.connect(config={"memory_limit": "256MiB", "temp_directory": scratch})
    database.execute("SET enable_progress_bar = false")
    with stopwatch(target):
        database.execute(
            f"COPY ({QUERIES[mode]}) TO $output (FORMAT parquet, COMPRESSION uncompressed)",
            {"input": source, "output": target},
        )
