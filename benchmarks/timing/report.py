"""Figures as Markdown tables."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from benchmarks.timing.processes import Cost


@dataclass(frozen=True)
class Report:
    """Prints tables. With `words`, it measures only the rows whose names hold one of them."""

    words: Sequence[str] = ()

    def chosen(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if not self.words or any(word in name for word in self.words)]

    def table(self, header: Sequence[str], names: Iterable[str], measure: Callable[[str], Sequence[str]]) -> None:
        print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}")
        for name in self.chosen(names):
            print(f"| {name} | {' | '.join(measure(name))} |", flush=True)
        print()

    def code_table(self, header: Sequence[str], lines: Iterable[str], measure: Callable[[str], Sequence[str]]) -> None:
        """For rows that are named by a command line or a call."""
        self.table(header, (f"`{line}`" for line in lines), lambda name: measure(name.strip("`")))


def seconds(value: float) -> str:
    return f"{value:.1f} s" if value >= 10 else f"{value:.2f} s" if value >= 0.1 else _brief(value)


def cells(cost: Cost) -> list[str]:
    return [seconds(cost.wall), seconds(cost.cpu), f"{cost.peak:,.0f} MB"]


def _brief(value: float) -> str:
    return f"{1e3 * value:.1f} ms" if value >= 1e-3 else f"{1e6 * value:.0f} \N{MICRO SIGN}s"
