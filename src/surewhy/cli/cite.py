"""`surewhy cite`."""

from typing import Any

import click

from surewhy.cli import options


@click.command(
    cls=options.Command,
    short_help="Find the passages that a language model's answer rests on.",
    help="""Find the passages that each sentence of a language model's answer rests on.

\b
MODEL is a Hugging Face name or folder; the URL of an OpenAI-compatible
server, such as http://localhost:8000/v1; or file.py:name.
DATA is a JSON file of "messages", "sources" and "answer".

\b
Example:
  surewhy cite HuggingFaceTB/SmolLM2-135M-Instruct chat.json --out sources.html""",
)
@options.model_and_data
@options.citing
@options.output
@options.progress
@options.language_server
def command(**given: Any) -> None:
    import surewhy as sw
    from surewhy.cli import outputs
    from surewhy.cli.model_options import remote_keywords
    from surewhy.cli.terminal import show
    from surewhy.files.documents import read_chat
    from surewhy.files.model_files import read_language_model
    from surewhy.models.remote.endpoint import is_url

    outputs.check_outputs(given)
    chat, source, remote = read_chat(given["data"], given["encoding"]), given["model"], remote_keywords(given)
    if is_url(source):
        model = sw.Remote(source, protocol="openai", **remote)
    elif remote:
        raise click.UsageError("The options for a server need a URL as MODEL.")
    else:
        model = read_language_model(source, given["allow_pickle"])
    same = ("tokenizer", "model_name", "top", "budget", "confidence", "progress")
    result = sw.cite(model, **chat, **{name: given[name] for name in same}, rng=given["seed"])
    outputs.write_outputs(given, [result], result.to_columns)
    show(str(result))
