"""Results as HTML that needs no script, for notebooks and for the report."""

from functools import cache
from typing import Any

from surewhy.formatting import counted, nth_cheapest, number, printable, shortened, value_text


class Displayed:
    """Shows itself in a notebook: by the macro of its name in templates/views.html, or else as its text."""

    def _repr_html_(self) -> str:
        return str(environment().get_template("notebook.html").render(result=self, kind=type(self).__name__))


@cache
def environment() -> Any:
    """Everything that a template prints is escaped."""
    from jinja2 import Environment, PackageLoader, StrictUndefined

    from surewhy.views.charts import attribution_chart, marked_text
    from surewhy.views.text import caveats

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
        nth_cheapest=nth_cheapest,
    )
    templates.filters.update(
        counted=counted,
        shortened=shortened,
        value_text=value_text,
        number=number,
        percent=lambda share: f"{100 * share:.3g}%",
    )
    return templates


def _visible(value: Any) -> Any:
    if hasattr(value, "__html__"):
        return value
    return "\n".join(map(printable, str(value).split("\n")))
