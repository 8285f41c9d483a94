"""Consoles and progress bars. Markup is off, so labels and paths print as they are spelt."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console

Item = TypeVar("Item")

out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
err = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)


def print_table(header: Iterable[object], rows: Iterable[Iterable[object]]) -> None:
    """As Markdown, in aligned columns. No cell is cut short, however narrow the terminal."""
    lines = [[str(cell).replace("|", "\\|") for cell in line] for line in (header, *rows)]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    for line in lines:
        out.print("| " + " | ".join(map(str.ljust, line, widths)) + " |")


def with_progress(items: Iterable[Item], description: str, total: int) -> Iterator[Item]:
    """Yield `items` under a bar on standard error, if that is a terminal."""
    if not err.is_terminal or total < 2:
        yield from items
        return
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=err, transient=True, redirect_stdout=out.is_terminal) as bar:
        yield from bar.track(items, total=total, description=description)
