"""Results as files for spreadsheets and databases."""

from surewhy.files.writers import write_table

__all__ = ["write_table"]
