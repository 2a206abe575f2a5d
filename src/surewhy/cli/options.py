"""The options that commands share. Each group is a decorator, and is a section of `--help`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import click

Decorator: TypeAlias = Callable[[Any], Any]

PATH = click.Path(path_type=Path)
_POSITIVE, _COUNT = click.FloatRange(0, min_open=True), click.IntRange(1)
_LEVEL = click.FloatRange(0, 1, min_open=True, max_open=True)
_TYPES = ("number", "text", "category", "date")
_CHECKS = (
    "scaffolding",
    "disparity",
    "attributions",
    "monotone",
    "background",
    "stability",
    "faithfulness",
    "recourse",
)

MODEL_HELP = """\b
MODEL is a .skops or .onnx file; LightGBM's .txt, XGBoost's .json or .ubj,
or CatBoost's .cbm; file.py:name; a model server's URL; a pickle or an MLflow
folder, with --allow-pickle; or, for texts and images, a Hugging Face name or folder.
DATA is a .csv, .tsv, .xlsx or .parquet table; a .txt file with one text per
line; an image; or a folder of texts or images."""
TABLE_HELP = "MODEL is as for `surewhy explain`. DATA is a .csv, .tsv, .xlsx or .parquet table."


class _Option(click.Option):
    def __init__(self, *names: Any, section: str, **settings: Any) -> None:
        super().__init__(*names, **settings)
        self.section = section


class Command(click.Command):
    """Lists its options under headings."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                sections.setdefault(getattr(parameter, "section", "Other"), []).append(record)
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records, col_max=24)


def section(heading: str, *options: Callable[[str], Decorator]) -> Decorator:
    def decorate(command: Any) -> Any:
        for one in reversed(options):
            command = one(heading)(command)
        return command

    return decorate


def option(names: str, help: str, **settings: Any) -> Callable[[str], Decorator]:
    """`names` is spelt as in the help, as in "--id COLUMN"; a word in lower case names the parameter."""
    words = names.split()
    metavar = next((word for word in words if word[0].isupper()), None)
    declared = [word for word in words if word != metavar]
    return lambda heading: click.option(
        *declared, cls=_Option, section=heading, help=help, metavar=metavar, **settings
    )


def model_and_data(command: Any) -> Any:
    return click.argument("model")(click.argument("data", type=PATH)(command))


def _typed_columns(ctx: click.Context, parameter: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    pairs = [one.rpartition("=") for one in given]
    for name, _, kind in pairs:
        if not name or kind not in _TYPES:
            raise click.BadParameter(f"write COLUMN=TYPE, where TYPE is one of {', '.join(_TYPES)}.")
    return {name: kind for name, _, kind in pairs}


def _delimiter(ctx: click.Context, parameter: click.Parameter, given: str | None) -> str | None:
    given = "\t" if given in ("tab", "\\t") else given
    if given is not None and len(given) != 1:
        raise click.BadParameter("give one character, or the word tab.")
    return given


def _names(ctx: click.Context, parameter: click.Parameter, given: str | None) -> list[str]:
    import csv

    return next(csv.reader([given], skipinitialspace=True)) if given else []


def _file_format(prefix: str, **hidden: bool) -> list[Callable[[str], Decorator]]:
    twins = "This and the next five describe DATA; for the background, write --background-encoding and so on."
    return [
        option(
            f"{prefix}encoding NAME",
            f"As in cp1252; UTF-8 by default. {twins}",
            default="utf-8-sig",
            **hidden,
        ),
        option(
            f"{prefix}delimiter CHARACTER", "What parts the cells, or tab.", callback=_delimiter, **hidden
        ),
        option(f"{prefix}decimal", "The decimal mark.", type=click.Choice([".", ","]), **hidden),
        option(f"{prefix}sheet NAME", "The worksheet to read.", **hidden),
        option(f"{prefix}header-line N", "The line of names; 0 for none.", type=click.IntRange(0), **hidden),
        option(f"{prefix}last-line N", "The last line that is a row.", type=_COUNT, **hidden),
    ]


_SEED = option(
    "--seed N",
    "The same seed gives the same result.",
    type=click.IntRange(0),
    default=0,
    show_default=True,
)
_CONFIDENCE = option(
    "--confidence P", "The level of the intervals.", type=_LEVEL, default=0.95, show_default=True
)

inputs = section(
    "Inputs",
    option(
        "--background FILE",
        "The rows that absent features are drawn from, such as the training rows. "
        "Default: DATA, except in a batch job.",
        type=PATH,
    ),
    option("--weights COLUMN", "The background's column of row weights. The model does not get it."),
    option(
        "--target CLASS",
        "A class label or output index. Default: the second of two classes, else each row's predicted class.",
        multiple=True,
    ),
    option(
        "--id id_column COLUMN",
        "A column that names each row. It is no feature unless the model asks for it.",
    ),
    option(
        "--config --constraints config FILE",
        "A TOML file with [decision], [constraints], [codes], [wording], [groups] and [monotone].",
        type=PATH,
    ),
    _SEED,
)

row_choice = section("Inputs", option("--rows LIST", "Only these rows, counted from 0, as in 0-49,107."))

_loading = section(
    "Loading and calling the model",
    option(
        "--allow-pickle", "Load a pickle, joblib file or MLflow folder, which can run any code.", is_flag=True
    ),
    option("--trust TYPE", "Let a skops file hold this type. May be repeated.", multiple=True),
    option("--as-array", "Give the model NumPy arrays, not pandas frames.", is_flag=True),
    option("--batch-size N", "The most inputs in one call to the model.", type=_COUNT),
)

_CALLING = [
    option("--cache FILE", "Keep every answer here, so that a rerun does not pay again.", type=PATH),
    option("--max-calls N", "Stop before the model gets more inputs than this, all told.", type=_COUNT),
    option("--concurrency N", "Requests at once, per process. Default: 8 for a URL, else 1.", type=_COUNT),
    option("--max-rows N", "The most inputs in one request. Default: up to 1,000.", type=_COUNT),
    option("--retries N", "Further tries after a failure that may pass. Default: 5.", type=click.IntRange(0)),
    option("--timeout SECONDS", "For one request. Default: 60 for a URL.", type=_POSITIVE),
    option("--model-version version TEXT", "Share cached answers only within this version."),
]
_CREDENTIALS = [
    option("--token-env NAME", "The environment variable that holds a bearer token."),
    option("--header headers TEXT", "As in 'X-Api-Key: ${MODEL_KEY}'. May be repeated.", multiple=True),
]
_remote = section(
    "Remote and paid models (--cache to --max-background work with any model)",
    *_CALLING,
    option("--classes A,B,...", "The classes of the model's probabilities or labels.", callback=_names),
    option(
        "--max-background N",
        "Sample a larger background, and widen the intervals; 0 for all of it. Default: 5,000.",
        type=click.IntRange(0),
    ),
    *_CREDENTIALS,
    option("--protocol", "Where the URL's ending does not tell.", type=click.Choice(["mlflow", "oip"])),
    option("--output-name output NAME", "Which of the server's outputs to explain."),
)
language_server = section("A server", *_CALLING, *_CREDENTIALS)


def model_loading(command: Any) -> Any:
    return _loading(_remote(command))


dry_run = section(
    "Cost",
    option("--dry-run", "Print the least and the likely model calls, and make none.", is_flag=True),
    option("--pilot N", "With --dry-run: run N rows for real, to judge the rest by.", type=_COUNT),
)

table_reading = section(
    "Reading tables (needed only where a message asks for one)",
    option("--columns A,B,...", "The model's columns in order, if it knows no names.", callback=_names),
    option("--ignore COLUMN", "Keep a column from the model. May be repeated.", multiple=True),
    option(
        "--type types COLUMN=TYPE",
        f"One of {', '.join(_TYPES)}. May be repeated.",
        multiple=True,
        callback=_typed_columns,
    ),
    option("--missing TEXT", "Text that means a missing value. May be repeated.", multiple=True),
    option("--date-format FORMAT", "How dates are written, as in %d/%m/%Y."),
    *_file_format("--"),
    *_file_format("--background-", hidden=True),
)

documents = section(
    "Texts and images",
    option("--text-column COLUMN", "Explain the texts in this column of a table."),
    option("--pair-column COLUMN", "With --text-column: the second text of each pair."),
    option(
        "--units",
        "The parts of a text.",
        type=click.Choice(["words", "sentences", "characters"]),
        default="words",
        show_default=True,
    ),
    option("--segments N", "About how many parts an image has.", type=_COUNT, default=25, show_default=True),
)

_PRECISION = [
    option(
        "--link NAME",
        "identity (the default), or logit for log-odds.",
        type=click.Choice(["identity", "logit"]),
    ),
    option("--within X", "Sample until every interval is within plus or minus X.", type=_POSITIVE),
    option("--top K", "Sample until the K largest attributions are known.", type=_COUNT),
    option("--budget N", "The most model inputs per row.", type=_COUNT),
    _CONFIDENCE,
]

precision = section("Precision (default: to 5% of each row's largest value)", *_PRECISION)

explaining = section(
    "Method and precision (default: to 5% of each row's largest attribution)",
    option(
        "--method NAME",
        "shapley, lime, bayeslime or bayesshap; or screen, for the few parts of a text or image that matter.",
        type=click.Choice(["shapley", "lime", "bayeslime", "bayesshap", "screen"]),
        default="shapley",
        show_default=True,
    ),
    *_PRECISION,
)

citing = section(
    "Citing",
    option("--top K", "Passages to value per sentence. Default: those that seem to matter.", type=_COUNT),
    option("--budget N", "The most model calls. Default: 64, and 32 per further sentence.", type=_COUNT),
    _CONFIDENCE,
    _SEED,
    option("--tokenizer NAME", "A Hugging Face name or folder. With one, a server is asked at /completions."),
    option("--model-name NAME", "Which of a server's models to ask."),
    option("--allow-pickle", "Load weights that are not safetensors, which can run any code.", is_flag=True),
    option("--encoding NAME", "Of DATA, as in cp1252; UTF-8 by default.", default="utf-8-sig"),
)

jobs = section("Cores", option("--jobs N", "Processes to use; -1 for every core.", type=int))

direction = section(
    "Reasons",
    option(
        "--direction",
        "Whether reasons count against the target or for it. "
        "Default: towards the adverse outcome, or else the row's own.",
        type=click.Choice(["against", "for"]),
    ),
)

decision = section(
    "Decision (name one class, or a range)",
    option("--favourable LABEL", "The class that applicants want."),
    option("--adverse LABEL", "The class that is a denial."),
    option(
        "--cutoff P",
        "That class is the outcome from this probability up. Default: the model's own predict decides.",
        type=float,
    ),
    option("--at-least X", "For a model of one number, the least that is favourable.", type=float),
    option("--at-most X", "For a model of one number, the greatest that is favourable.", type=float),
)
codes = section("Reasons", option("--codes FILE", "A TOML dictionary of reason codes.", type=PATH))
letters = section(
    "Reasons",
    option(
        "--reference",
        "The applicants to compare with: all of the background, the approved, or those near the cut-off.",
        type=click.Choice(["all", "approved", "cutoff"]),
        default="all",
        show_default=True,
    ),
    option("--codes FILE", "A TOML dictionary of reason codes.", type=PATH),
    option("--strict-codes", "Refuse a feature that has no wording.", is_flag=True),
)
protected = section(
    "Reasons",
    option(
        "--sensitive --protected sensitive COLUMN",
        "A feature to flag among the reasons. May be repeated.",
        multiple=True,
    ),
)
reason_count = section(
    "Reasons",
    option("-k --reasons reasons K", "The most reasons per row.", type=_COUNT, default=4, show_default=True),
)
recourse = section(
    "Recourse",
    option(
        "--threshold P",
        "Without a decision: the score that --target must reach. Default: being predicted.",
        type=float,
    ),
    option(
        "--practical/--cheapest",
        "Plans in round numbers with room to spare, or on the cut-off. Default: practical, under a decision.",
        default=None,
    ),
    option("--margin X", "How far past the goal a plan must land.", type=click.FloatRange(0), default=0.0),
    option("--count N", "Plans per row.", type=_COUNT, default=3, show_default=True),
    option("--mutable COLUMN", "Only these columns may change. May be repeated.", multiple=True),
    option("--immutable COLUMN", "A column that no plan changes. May be repeated.", multiple=True),
)

auditing = section(
    "Audit",
    option(
        "--sensitive COLUMN",
        "A column of groups whose outcomes are compared. The model need not take it; if it does, audits test "
        "it, no plan changes it, and reasons flag it. May be repeated.",
        multiple=True,
    ),
    option(
        "--check checks NAME",
        f"One of {', '.join(_CHECKS)}. May be repeated. Default: scaffolding, and those that other options "
        "call for.",
        multiple=True,
        type=click.Choice(_CHECKS),
    ),
    option("--reference-group LABEL", "The group to compare the others with. Default: the best off."),
    option("--claimed FILE", "A vendor's table of attributions or reason codes, to check.", type=PATH),
    option("--not-additive", "Its values are not meant to add up to the model's output.", is_flag=True),
    *_file_format("--claimed-", hidden=True),
    option("--helps COLUMN", "More of it must never harm an applicant. May be repeated.", multiple=True),
    option("--hurts COLUMN", "More of it must never help an applicant. May be repeated.", multiple=True),
    option("--raises COLUMN", "More of it must never lower the output. May be repeated.", multiple=True),
    option("--lowers COLUMN", "More of it must never raise the output. May be repeated.", multiple=True),
    option(
        "--search NAME",
        "For the recourse audit, the search under test: a method's name, or file.py:name.",
        default="query",
        show_default=True,
    ),
)

progress = section(
    "Output",
    option("--progress/--no-progress", "Show a bar on standard error. Default: in a terminal.", default=None),
)

output = section(
    "Output",
    option(
        "-o --out FILE",
        "A .csv, .parquet, .xlsx, .json or .html file, or .surewhy for `surewhy report`. May be repeated.",
        type=PATH,
        multiple=True,
    ),
)
