"""Reads CSV, JSON, Parquet and workbook files as typed relations, and writes results to files."""

from sqlnb.sources.files.options import File, file, looks_like_file
from sqlnb.sources.files.reading import read_file
from sqlnb.sources.files.schema_hints import SchemaHints, get_name_key
from sqlnb.sources.files.writing import open_output, write_relation

__all__ = [
    "File",
    "SchemaHints",
    "file",
    "get_name_key",
    "looks_like_file",
    "open_output",
    "read_file",
    "write_relation",
]
