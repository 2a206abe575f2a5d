"""What a folder of shards was made from. It is written once, before any shard."""

import json
from pathlib import Path
from typing import Any

from surewhy.atomic_writes import replacing
from surewhy.errors import InputError

FORMAT_VERSION = 1
NAME = "_manifest.json"


def read_manifest(folder: Path) -> dict[str, Any]:
    path = folder / NAME
    if not path.is_file():
        raise InputError(f"{folder} is not the output of a batch job: it has no {NAME}.")
    try:
        manifest = json.loads(path.read_bytes())
        if manifest["version"] > FORMAT_VERSION:
            raise InputError(
                f"{path} has format version {manifest['version']}, and this surewhy reads up to "
                f"{FORMAT_VERSION}. Upgrade surewhy to open it."
            )
        if min(manifest["n_rows"], manifest["settings"]["shard_rows"]) < 1:
            raise ValueError("no rows")
    except InputError:
        raise
    except (ValueError, LookupError, TypeError) as error:
        raise InputError(f"{path} is damaged ({error!r}).") from error
    return manifest


def write_manifest(folder: Path, contents: dict[str, Any]) -> None:
    with replacing(folder / NAME) as scratch:
        scratch.write_text(
            json.dumps({"format": "surewhy shards", "version": FORMAT_VERSION} | contents), "utf-8"
        )
