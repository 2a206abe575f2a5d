"""Tell the lines of a text table that sum up other lines from the rows themselves."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from surewhy.arrays import Floats

NumberedRow: TypeAlias = tuple[int, list[str]]  # the line on which a row starts, and its cells

# "Total" and "Average" are also categories, and "Total Wine" is a name. Nothing else is called a subtotal.
TOTAL = re.compile(r"(grand |sub[- ]?)?totals?:?|sum:?|average:?", re.IGNORECASE)
_SURE = re.compile(r"(sub[- ]?|grand )totals?:?", re.IGNORECASE)
_LABEL = re.compile(r"(\S+ ){0,3}(sub-?)?totals?:?( \S+){0,3}|sum:?|average:?", re.IGNORECASE)
_WORD = re.compile(r"total|\bsum\b|\baverage\b")
_NOT_OF_A_NUMBER = re.compile(r"[\s'\u2019]")
_MOST_MISSES = 20  # labelled lines that do not add up before one does


@dataclass
class Totals:
    """The dicts give each line's label."""

    left_out: dict[int, str] = field(default_factory=dict)
    doubtful: dict[int, str] = field(default_factory=dict)  # these are kept
    grades: set[str] = field(default_factory=set)  # such as "Average", where several rows have it


def find_totals(rows: Callable[[], Iterable[NumberedRow]], decimal_point: bool) -> Totals:
    """A line is left out if it calls itself a subtotal, or if it is labelled like a total and adds up.

    In a long table a real row may add up by chance, so most of the lines with such labels must.
    """
    labels = {line: label for line, cells in rows() if (label := _label(cells))}
    sure = {line for line, label in labels.items() if _SURE.fullmatch(label)}
    totals = {line: label for line, label in labels.items() if "total" in label.lower()}
    found = sure
    for tried in (labels, totals):  # "Average" may be a grade in a table that has totals
        if unsure := tried.keys() - sure:
            adding_up = _adding_up(rows(), tried, decimal_point)
            if 2 * len(adding_up & unsure) > len(unsure):
                found = sure | adding_up
                break
    doubtful = {line: label for line, label in totals.items() if line not in found}
    others = Counter(label for line, label in labels.items() if line not in totals and line not in found)
    grades = {label for label, count in others.items() if count > 1}
    return Totals({line: labels[line] for line in sorted(found)}, doubtful, grades)


def _label(cells: list[str]) -> str | None:
    whole = "\t".join(cells).lower()
    if not (("total" in whole or "sum" in whole or "average" in whole) and _WORD.search(whole)):
        return None  # nearly every line, so the quickest tests come first
    return next(filter(_LABEL.fullmatch, map(str.strip, cells)), None)


@dataclass
class _Group:
    """Running sums of the rows in a group. Its arrays have one entry per column."""

    sums: Floats | float = 0.0
    counts: Floats | float = 0.0
    addends: Floats | float = 0.0  # the cells that are neither empty nor zero

    def add(self, numbers: Floats) -> None:
        self.sums, self.counts = self.sums + np.nan_to_num(numbers), self.counts + ~np.isnan(numbers)
        self.addends = self.addends + (np.nan_to_num(numbers) != 0)

    def is_summed_up_by(self, numbers: Floats, label: str, least_addends: int) -> bool:
        """Most of the numbers are sums or means. A mean alone is chance, unless the label promises one."""
        sums = np.isclose(numbers, self.sums, rtol=1e-3, atol=0.005)
        means = np.isclose(numbers, self.sums / np.maximum(self.counts, 1), rtol=1e-3, atol=0.005)
        promised = means & (numbers % 1 != 0) if label.lower().startswith("average") else sums
        telling = (promised & (self.addends >= least_addends)).any()
        return bool(telling and 2 * np.count_nonzero(sums | means) > np.count_nonzero(~np.isnan(numbers)))


def _adding_up(rows: Iterable[NumberedRow], labels: dict[int, str], decimal_point: bool) -> set[int]:
    """The labelled lines that sum up the rows since the previous such line, or all the rows so far."""
    group, whole, found, of_one_row = _Group(), _Group(), set[int](), set[int]()
    misses = 0
    for line, cells in rows:
        numbers = np.array([_rough_number(cell, decimal_point) for cell in cells])
        if line not in labels:
            group.add(numbers)
            whole.add(numbers)
            continue
        if any(one.is_summed_up_by(numbers, labels[line], 2) for one in (group, whole)):
            found.add(line)
        elif group.is_summed_up_by(numbers, labels[line], 1):
            of_one_row.add(line)
        elif not found and (misses := misses + 1) > _MOST_MISSES:
            break
        group = _Group()
    # The total of a single row only repeats it, which counts where the table has other totals.
    return found | of_one_row if found else found


def _rough_number(cell: str, decimal_point: bool) -> float:
    """The file's decimal mark is not known yet. Unless it must be a point, the last mark is taken for it."""
    text = _NOT_OF_A_NUMBER.sub("", cell)
    if not decimal_point and text.rfind(",") > text.rfind("."):
        text = text.replace(".", "").replace(",", ".")
    try:
        return number if np.isfinite(number := float(text.replace(",", ""))) else np.nan
    except ValueError:
        return np.nan
