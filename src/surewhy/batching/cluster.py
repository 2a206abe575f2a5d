"""Run shard tasks on a Dask cluster."""

from collections.abc import Iterator
from contextlib import ExitStack
from itertools import islice
from typing import Any
from uuid import uuid4

from surewhy.batching.rows import Chunk
from surewhy.batching.shard import EncodedShard, ShardTask
from surewhy.errors import require


def map_on_cluster(task: ShardTask, chunks: Iterator[Chunk], scheduler: Any) -> Iterator[EncodedShard]:
    """`scheduler` is an address, a cluster or a client. Shards come back here to be written."""
    distributed = require("distributed", "dask")

    class Holder(distributed.WorkerPlugin):  # type: ignore[misc, name-defined]
        """A plugin reaches each worker once, also one that joins or restarts later."""

        def __init__(self, task: ShardTask) -> None:
            self.task = task

    with ExitStack() as cleanup:
        client, name = scheduler, f"surewhy-{uuid4().hex}"
        if not isinstance(scheduler, distributed.Client):
            client = cleanup.enter_context(distributed.Client(scheduler, set_as_default=False))
        client.register_plugin(Holder(task), name=name)
        cleanup.callback(client.unregister_worker_plugin, name)
        running = distributed.as_completed(loop=client.loop)
        cleanup.callback(lambda: client.cancel(list(running.futures)))

        def top_up() -> None:
            room = 2 * max(sum(client.nthreads().values()), 1) - running.count()
            for chunk in islice(chunks, max(room, 0)):
                # Wrapped, because Dask would search a dataclass's every field for other tasks.
                running.add(client.submit(_Call(name, chunk), key=f"{name}-{chunk.number}"))

        top_up()
        for future in running:
            yield future.result()
            top_up()


class _Call:
    def __init__(self, plugin: str, chunk: Chunk) -> None:
        self.plugin, self.chunk = plugin, chunk

    def __call__(self) -> EncodedShard:
        return require("distributed", "dask").get_worker().plugins[self.plugin].task(self.chunk)
