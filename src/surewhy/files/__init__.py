"""Models, tables, texts and images read from files, and results written to them."""

from surewhy.files.documents import read_images, read_texts
from surewhy.files.expectations import ColumnType, Expected
from surewhy.files.model_files import ModelFile, read_model
from surewhy.files.tables.options import FileFormat, TableOptions
from surewhy.files.tables.reader import TableFile, open_tables
from surewhy.files.writers import check_output, write_table

__all__ = [
    "ColumnType",
    "Expected",
    "FileFormat",
    "ModelFile",
    "TableFile",
    "TableOptions",
    "check_output",
    "open_tables",
    "read_images",
    "read_model",
    "read_texts",
    "write_table",
]
