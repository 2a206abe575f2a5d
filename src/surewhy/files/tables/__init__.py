"""Table files as a model's input.

`reader` goes through each file twice, in blocks of rows from `text_tables` or `parquet_tables`. The first
pass finds each column's type (`type_inference`), and the second turns its cells into values (`parsing`).
"""
