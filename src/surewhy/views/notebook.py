"""Results as HTML that needs no script, for notebooks and for the report."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from surewhy.formatting import counted, number, printable, score_text, shortened, value_text
from surewhy.results.audits.summary import Audit
from surewhy.results.record import Record
from surewhy.views import pairs
from surewhy.views.charts import attribution_chart, marked_text
from surewhy.views.text import caveats, citing_notes, support


def as_html(result: Record) -> str:
    """By the macro of its class's name in templates/views.html."""
    macro = "Audit" if isinstance(result, Audit) else type(result).__name__
    return environment().get_template("notebook.html").render(result=result, macro=macro)


@cache
def environment() -> Environment:
    """Everything that a template prints is escaped."""
    templates = Environment(
        loader=PackageLoader("surewhy.views"),
        autoescape=True,
        finalize=_visible,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals.update(
        attribution_chart=attribution_chart,
        marked_text=marked_text,
        caveats=caveats,
        pairs=pairs,
        citing_notes=citing_notes,
        support=support,
    )
    templates.filters.update(
        counted=counted,
        shortened=shortened,
        value_text=value_text,
        number=number,
        score=score_text,
        percent=lambda share: f"{100 * share:.3g}%",
    )
    return templates


def _visible(value: Any) -> Any:
    if hasattr(value, "__html__"):
        return value
    return "\n".join(map(printable, str(value).split("\n")))
