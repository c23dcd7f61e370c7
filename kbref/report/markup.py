"""Fills the templates. Autoescape keeps the owner's names, values and comments as text."""

import re
from base64 import b64encode
from functools import cache
from hashlib import sha256
from importlib.resources import files
from typing import Any, NamedTuple

import jinja2
from markupsafe import Markup

from kbref import figures
from kbref.objective.rates import is_met
from kbref.syntax.wording import counted, numbered

FROM_FIGURES = ("Shown", "RATE_WORDS", "METRIC_WORDS", "NUMBER_COLUMNS", "figure", "number_columns", "number_effect")
_HEADING = re.compile(r"<h2>(.*?)(\s*<span class=\"tag.*?)?</h2>")
_INDEX = Markup("<nav></nav>")


class Script(NamedTuple):
    """The page's policy lets only the script with this digest run."""

    text: Markup
    digest: str

    @staticmethod
    def of(name: str) -> "Script":
        text = "\n" + (files("kbref.report") / "templates" / name).read_text(encoding="utf-8")
        return Script(Markup(text), b64encode(sha256(text.encode()).digest()).decode())


def render_page(template: str, **values: Any) -> str:
    """A whole page. Where it says `index`, it gets links to the sections that follow."""
    above, _, below = render(template, index=_INDEX, **values).partition(_INDEX)
    links: list[str] = []

    def linked(heading: re.Match[str]) -> str:
        links.append(f'<li><a href="#part-{len(links) + 1}">{heading[1]}</a></li>')
        return f'<h2 id="part-{len(links)}">{heading[0].removeprefix("<h2>")}'

    below = _HEADING.sub(linked, below)
    return f'{above}<nav aria-label="Index"><ul>{"".join(links)}</ul></nav>{below}'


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
        points=figures.points,
        counted=counted,
        numbered=numbered,
        saving=figures.saving,
        stretch=figures.stretch,
        count=lambda number: f"{round(number):,}",
    )
    environment.globals.update({name: getattr(figures, name) for name in FROM_FIGURES}, is_met=is_met)
    return environment
