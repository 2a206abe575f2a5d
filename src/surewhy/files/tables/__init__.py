"""Table files as a model's input.

`reader` goes through each file in blocks of rows from `text_tables` or `parquet_tables`. One pass finds
each column's type (`type_inference`), and another turns its cells into values (`parsing`).
"""
