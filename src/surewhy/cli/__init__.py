"""The `surewhy` command. Its modules import the library inside functions, so that `--help` is quick."""
