"""Fills the templates. Autoescape keeps the owner's names, values and comments as text."""

import re
from functools import cache
from typing import Any, NamedTuple

import jinja2
from markupsafe import Markup

from kbref import draw, figures
from kbref.logic.rules import RuleBase
from kbref.objective.rates import is_met
from kbref.syntax.wording import counted, numbered

# A drawing may shrink to this share of its size to fit; past that it scrolls, so that it stays legible.
LEAST_SCALE = 0.7
FROM_FIGURES = ("Shown", "RATE_WORDS", "METRIC_WORDS", "NUMBER_COLUMNS", "figure", "number_columns", "number_effect")


class Graph(NamedTuple):
    """Widths in points."""

    svg: Markup
    width: int
    least_width: int

    @staticmethod
    def of(rules: RuleBase, against: RuleBase | None = None) -> "Graph | None":
        if not rules.rests_on:
            return None
        svg = draw.svg(rules, against)
        found = re.search(r'width="(\d+)', svg)
        assert found
        return Graph(Markup(svg), int(found[1]), int(int(found[1]) * LEAST_SCALE))


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values).lstrip()


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("kbref.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters.update(
        percent=figures.percent,
        counted=counted,
        numbered=numbered,
        saving=figures.saving,
        stretch=figures.stretch,
        count=lambda number: f"{round(number):,}",
    )
    environment.globals.update({name: getattr(figures, name) for name in FROM_FIGURES}, is_met=is_met)
    return environment
