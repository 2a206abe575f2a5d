"""Explain more rows than fit in memory, in shards that survive a crash."""

from surewhy.batching.run import batch
from surewhy.batching.shards import Shards

__all__ = ["Shards", "batch"]
