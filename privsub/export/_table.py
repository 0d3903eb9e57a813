"""What passes from one exported step to the next."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from operator import itemgetter
from typing import TypeAlias

from sklearn.base import BaseEstimator

from privsub.export._graph import TEXT, Tensor, side_by_side
from privsub.report._certificate import Certificate

# The names of the steps that lead to a step, from the outside in.
Path: TypeAlias = tuple[str, ...]


class Unsupported(Exception):
    """Why a step cannot be exported. Whoever catches it adds which step that is."""


@contextmanager
def naming(step: BaseEstimator, path: Path) -> Iterator[None]:
    """Turn ``Unsupported`` into the error that the user sees."""
    try:
        yield
    except Unsupported as reason:
        name = type(step).__name__
        if path != (name,):
            name = f"The step {' > '.join(path)!r} ({name})"
        raise TypeError(f"{name} cannot be exported to ONNX: {reason}.") from reason.__cause__


@dataclass(frozen=True)
class Table:
    """Columns in blocks, since one tensor cannot hold both numbers and text; or a block of images.

    Only the columns of the user's own frame have ``names``. ``certificate`` is one whose bound
    covers all the columns together.
    """

    blocks: Sequence[Tensor]
    names: Sequence[str] | None = None
    certificate: Certificate | None = None

    @property
    def width(self) -> int:
        return sum(block.shape[0] for block in self.blocks)

    @property
    def has_text(self) -> bool:
        return any(block.dtype == TEXT for block in self.blocks)

    @cached_property
    def places(self) -> dict[str, list[int]]:
        """The positions that have each name. A column of vectors has several."""
        found: dict[str, list[int]] = {}
        for position, name in enumerate(self.names or ()):
            found.setdefault(name, []).append(position)
        return found

    def numbers(self) -> Tensor:
        """All the columns as one tensor."""
        if self.has_text:
            raise Unsupported("it is handed text, and can take only numbers. Encode the text first")
        return side_by_side(self.blocks)

    def each_column(self) -> list[Tensor]:
        return [block.columns([j]) for block in self.blocks for j in range(block.shape[0])]

    def select(self, positions: Sequence[int]) -> "Table":
        places = [(block, j) for block in self.blocks for j in range(block.shape[0])]
        runs = groupby((places[position] for position in positions), key=itemgetter(0))
        blocks = [block.columns([j for _, j in run]) for block, run in runs]
        names = None if self.names is None else [self.names[position] for position in positions]
        return Table(blocks, names)


def joined(tables: Sequence[Table]) -> Table:
    """Side by side. A certificate says nothing of columns that are released beside its own."""
    if len(tables) == 1:
        return tables[0]
    return Table([block for table in tables for block in table.blocks])
