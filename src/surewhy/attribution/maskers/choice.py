"""The masker that an argument stands for."""

from typing import Any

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
    return Table(masker)
