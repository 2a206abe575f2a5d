"""The figures of `surewhy.plot`."""
