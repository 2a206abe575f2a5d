"""Models, tables, texts and images read from files, and results written to them."""
