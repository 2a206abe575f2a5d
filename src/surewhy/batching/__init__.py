"""Explain more rows than fit in memory, in shards that survive a crash."""
