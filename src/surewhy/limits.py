"""The sizes that are refused before any memory is taken. docs/limits.md explains them."""

from surewhy.errors import InputError

TABLE_COLUMNS = 20_000
TABLE_CELLS = 200_000_000
EXPLAINED_CELLS = 20_000_000  # rows times features of one result, which is held in memory
SURROGATE_FEATURES = 5_000  # a regression keeps several matrices of this size squared


def check_limit(size: int, limit: int, what: str, remedy: str) -> None:
    if size > limit:
        raise InputError(f"{what.format(f'{size:,}')}, and the limit is {limit:,}. {remedy}")
