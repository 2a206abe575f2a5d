"""The masker that an argument stands for."""

from collections.abc import Mapping
from typing import Any

from surewhy.attribution.maskers.array import several_arrays
from surewhy.attribution.maskers.masker import Masker
from surewhy.attribution.maskers.table import Table
from surewhy.attribution.maskers.text import Text, is_text
from surewhy.errors import InputError


def choose_masker(masker: Any, inputs: Any) -> Masker:
    if isinstance(masker, type):
        raise TypeError(f"masker is the class {masker.__name__}. Pass an instance: {masker.__name__}(...).")
    if isinstance(masker, Masker):
        return masker
    if masker is None and is_text(inputs):
        return Text()
    if masker is None:
        raise InputError(
            "masker is needed to say what an absent feature means. For a table, pass the training rows "
            "as the background; otherwise use Image() or Array(baseline)."
        )
    if isinstance(masker, list | tuple | Mapping):
        parts = masker.values() if isinstance(masker, Mapping) else masker
        if len(masker) > 1 and all(getattr(part, "ndim", 0) > 1 for part in parts):
            raise several_arrays("background", "For images or series, use Image() or Array(baseline).")
    return Table(masker)
