"""Printing each figure beside its target, and failing if any is missed."""

import math
import sys


def row(*cells: object) -> None:
    """One line of a Markdown table."""
    print("|", " | ".join(map(str, cells)), "|")


def heading(*cells: str) -> None:
    print()
    row(*cells)
    row(*["---"] * len(cells))


class Verdicts:
    def __init__(self) -> None:
        self.missed: list[str] = []

    def check(
        self, what: str, figure: float, *, least: float = -math.inf, most: float = math.inf
    ) -> None:
        is_met = least <= figure <= most
        limits = [f"at least {least:.5g}"] if least > -math.inf else []
        limits += [f"at most {most:.5g}"] if most < math.inf else []
        print(
            f"{'met   ' if is_met else 'MISSED'} {what}: {figure:.5g} ({', '.join(limits)})",
            flush=True,
        )
        if not is_met:
            self.missed.append(what)

    def exit(self) -> None:
        sys.exit(f"Missed: {'; '.join(self.missed)}" if self.missed else 0)
