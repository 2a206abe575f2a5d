"""Match an earlier result with the inputs and the method that are to continue it."""

from dataclasses import replace

from surewhy.attribution.engine.request import Finished
from surewhy.attribution.engine.run import options_of
from surewhy.attribution.estimators.choice import METHODS
from surewhy.attribution.estimators.estimator import Method
from surewhy.attribution.maskers.masker import BoundMasker
from surewhy.errors import InputError
from surewhy.results.explanation import Explanation
from surewhy.results.explanations import Explanations, Settings


def earlier_rows(result: Explanations, bound: BoundMasker) -> list[Finished]:
    if bound.key != result.settings.masker_key:
        raise InputError(
            "masker differs from the one that made the result. Pass the same background and options."
        )
    if len(bound) != len(result):
        raise InputError(
            f"inputs has {len(bound)} rows but the result has {len(result)}. Pass the same inputs."
        )
    for row, journal in enumerate(journals := result.all_journals()):
        if journal.key != bound.instance(row).key:
            raise InputError(
                f"Row {row} of inputs is not the one that the result explains. Pass the same inputs."
            )
    return list(zip(result.by_row, journals, strict=True))


def recorded_method(settings: Settings, offered: Method) -> Method:
    """A result holds a method's name and options, never its code, so a user's own must be offered again."""
    if offered.name == settings.method and options_of(offered) == dict(settings.options):
        return offered
    if settings.method not in METHODS:
        raise InputError(
            f"The result was made by the method {settings.method!r} with {dict(settings.options)}, "
            "which is not one of surewhy's. Pass that object as method."
        )
    return METHODS[settings.method](**settings.options)


def presented_like(earlier: Explanations, refined: Explanations) -> Explanations:
    """With the earlier names, and the targets in the earlier order, which `for_target` may have changed."""

    def reordered(old: tuple[Explanation, ...], new: tuple[Explanation, ...]) -> tuple[Explanation, ...]:
        places = {one.target: place for place, one in enumerate(old)}
        return tuple(sorted(new, key=lambda one: places.get(one.target, 0)))

    by_row = tuple(map(reordered, earlier.by_row, refined.by_row))
    settings = replace(refined.settings, model=earlier.settings.model)
    return replace(refined, by_row=by_row, settings=settings).named(earlier.row_ids, earlier.labels)
