"""Generated scores and tariffs, each with rows to match, and the faults that can be planted in them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from numpy.random import Generator

from kbref import Theory

FAULTS = ("wrong cut", "wrong points or constant", "missing item, term or case", "spurious item or term")
# Each measurement has a centre, a spread, and the step in which people state its cuts.
MEASUREMENTS = {
    "age": (58, 15, 5),
    "pulse": (88, 18, 10),
    "pressure": (125, 25, 10),
    "urea": (8, 3, 1),
    "albumin": (3.4, 0.6, 0.2),
    "sodium": (137, 5, 2),
    "weight": (78, 15, 5),
    "platelets": (220, 70, 25),
}
SIGNS = ("confused", "diabetes", "smoker", "oedema", "fever", "anaemia")


@dataclass(frozen=True)
class Piece:
    """Some text of a formula, with a slot for each of its cuts and constants. One that is `optional` may be left out.

    A cut comes with the step by which it may be wrong.
    """

    text: str
    cuts: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    constants: Mapping[str, float] = field(default_factory=dict)
    optional: bool = True

    def __str__(self) -> str:
        numbers = {**{name: cut for name, (cut, _) in self.cuts.items()}, **self.constants}
        return self.text.format(**{name: f"{number:.6g}" for name, number in numbers.items()})


@dataclass(frozen=True)
class Formula:
    """`frame` has a slot for each of the `pieces`. The `spare` ones are no part of the truth, and are left empty."""

    frame: str
    pieces: Mapping[str, Piece]
    spare: frozenset[str]
    rows: Callable[[Generator, int], pd.DataFrame]
    is_whole: bool = False

    def __str__(self) -> str:
        return self.frame.format(**{name: "" if name in self.spare else own for name, own in self.pieces.items()})

    def faulty(self, kind: str, name: str, random: Generator) -> "Formula | None":
        """With a fault of this kind in one piece, if it can have one."""
        piece = self.pieces[name]
        if (name in self.spare) != (kind == FAULTS[3]):
            return None
        if kind in FAULTS[2:]:
            return replace(self, spare=self.spare ^ {name}) if piece.optional else None
        if not (slots := list(piece.cuts if kind == FAULTS[0] else piece.constants)):
            return None
        slot = slots[random.integers(len(slots))]
        if kind == FAULTS[0]:
            cut, step = piece.cuts[slot]
            piece = replace(piece, cuts={**piece.cuts, slot: (cut + step * random.choice([-3, -2, -1, 1, 2, 3]), step)})
        else:
            old = piece.constants[slot]
            new = old + random.integers(-3, 4) if self.is_whole else float(f"{old * random.uniform(0.4, 1.8):.2g}")
            piece = replace(piece, constants={**piece.constants, slot: new})
        return replace(self, pieces={**self.pieces, name: piece})


def patients(random: Generator, rows: int) -> pd.DataFrame:
    """All columns share a hidden frailty, so a wrong one can stand in for the right one. One cell in 50 is missing."""
    frailty, table = random.normal(size=rows), {}
    for name, (centre, spread, step) in MEASUREMENTS.items():
        values = centre + spread * (0.4 * _side(name) * frailty + 0.92 * random.normal(size=rows))
        table[name] = np.where(random.random(rows) < 0.02, np.nan, values.round(int(step < 2)))
    for at, name in enumerate(SIGNS):
        table[name] = np.where(0.4 * frailty + random.normal(size=rows) > 0.3 + at / 10, "yes", "no")
    return pd.DataFrame(table | {"ward": random.choice(["east", "west", "north", "south"], rows)})


def _side(name: str) -> int:
    return -1 if name in ("pressure", "albumin", "sodium", "platelets") else 1


def score(random: Generator) -> Formula:
    """Five to seven items of one or two tiers, and two spare ones."""
    names = [*random.choice(list(MEASUREMENTS), 5, replace=False), *random.choice(SIGNS, random.integers(2, 5), False)]
    pieces = {str(name): _item(str(name), random) for name in random.permutation(names)}
    frame = "value := 0" + "".join(f"{{{name}}}" for name in pieces) + "."
    return Formula(frame, pieces, frozenset(list(pieces)[-2:]), patients, is_whole=True)


def _item(name: str, random: Generator) -> Piece:
    points = int(random.integers(1, 4))
    if name in SIGNS:
        return Piece(f" + cases({name}: {{a}})", constants={"a": points})
    (centre, spread, step), side = MEASUREMENTS[name], _side(name)
    near, far = (round((centre + side * spread * (z + random.uniform(0, 0.4))) / step) * step for z in (-0.4, 0.7))
    test = f"{name} {'>=' if side > 0 else '<'}"
    if random.random() < 0.5:
        return Piece(f" + cases({test} {{x}}: {{a}})", {"x": (near + side * step, step)}, {"a": points})
    cuts, constants = {"x": (far, step), "y": (near, step)}, {"a": points + int(random.integers(1, 3)), "b": points}
    return Piece(f" + cases({test} {{x}}: {{a}}, {test} {{y}}: {{b}})", cuts, constants)


def _flags(random: Generator, rows: int, **shares: float) -> Iterator[tuple[str, np.ndarray]]:
    return ((name, np.where(random.random(rows) < share, "yes", "no")) for name, share in shares.items())


def _about(random: Generator, **typical: float) -> dict[str, float]:
    return {name: float(f"{size * random.uniform(0.7, 1.4):.2g}") for name, size in typical.items()}


def trips(random: Generator, rows: int) -> pd.DataFrame:
    km = random.lognormal(1.6, 0.8, rows).round(1)
    table = {
        "km": km,
        "minutes": (3 + 2 * km * random.lognormal(0, 0.35, rows)).round(),
        "hour": random.integers(0, 24, rows),
        "passengers": random.choice([1, 1, 1, 2, 2, 3, 4, 5, 6], rows),
        "bags": random.poisson(0.8, rows),
        "zone": random.choice(["centre", "suburb", "airport"], rows, p=[0.5, 0.35, 0.15]),
    }
    return pd.DataFrame(table | dict(_flags(random, rows, booked=0.3, rain=0.2)))


def taxi(random: Generator) -> Formula:
    """A minimum fare, and a multiplier at night."""
    pieces = {
        "least": Piece("{a}", constants=_about(random, a=10), optional=False),
        "start": Piece("{a}", constants=_about(random, a=3), optional=False),
        "km": Piece(" + {a} * km", constants=_about(random, a=1.4), optional=False),
        "minutes": Piece(" + {a} * minutes", constants=_about(random, a=0.3)),
        "night": Piece("cases(hour < {x}: {a}, else: 1)", {"x": (6, 1)}, {"a": 1.25}, optional=False),
        "airport": Piece(" + cases(zone = airport: {a})", constants=_about(random, a=4)),
        "van": Piece(" + cases(passengers > {x}: {a})", {"x": (4, 1)}, _about(random, a=3)),
        "booked": Piece(" + cases(booked: {a})", constants=_about(random, a=1.5)),
        "bags": Piece(" + {a} * bags", constants=_about(random, a=0.8)),
    }
    frame = "value := max({least}, ({start}{km}{minutes}) * {night}){airport}{van}{booked}{bags}."
    return Formula(frame, pieces, frozenset({"booked", "bags"}), trips)


def parcels(random: Generator, rows: int) -> pd.DataFrame:
    kg = random.lognormal(1.5, 0.9, rows).round(1)
    table = {
        "kg": kg,
        "length": (25 * (kg + 1) ** 0.4 * random.lognormal(0, 0.3, rows)).round(),
        "distance": random.gamma(2, 150, rows).round(),
        "worth": random.lognormal(4.5, 0.9, rows).round(),
        "service": random.choice(["economy", "standard", "express", "same_day"], rows, p=[0.3, 0.4, 0.2, 0.1]),
    }
    return pd.DataFrame(table | dict(_flags(random, rows, fragile=0.2, signature=0.4)))


def parcel(random: Generator) -> Formula:
    """Tiers by weight, a product of two columns, a cap, and a value that names another."""
    pieces = {
        "heavy": Piece("kg > {x}: {a}, ", {"x": (15, 2)}, _about(random, a=17)),
        "middle": Piece("kg > {x}: {a}, else: {b}", {"x": (5, 1)}, _about(random, a=9, b=4), optional=False),
        "haul": Piece(" + {a} * kg * distance", constants=_about(random, a=0.001)),
        "same_day": Piece("service = same_day: {a}, ", constants=_about(random, a=2.2)),
        "express": Piece("service = express: {a}, ", constants={"a": 1.4}, optional=False),
        "cover": Piece(" + min({a} * worth, {b})", constants=_about(random, a=0.02, b=4), optional=False),
        "long": Piece(" + cases(length > {x}: {a})", {"x": (80, 5)}, _about(random, a=5)),
        "fragile": Piece(" + cases(fragile: {a})", constants=_about(random, a=2)),
        "far": Piece(" + cases(distance > {x}: {a})", {"x": (400, 50)}, _about(random, a=2)),
    }
    frame = (
        "carriage := cases({heavy}{middle}){haul}.\n"
        "value := carriage * cases({same_day}{express}else: 1){cover}{long}{fragile}{far}."
    )
    return Formula(frame, pieces, frozenset({"fragile", "far"}), parcels)


def households(random: Generator, rows: int) -> pd.DataFrame:
    people = random.integers(1, 6, rows)
    kwh = (random.lognormal(5.2, 0.5, rows) * people**0.4).round()
    table = {
        "kwh": kwh,
        "peak": (kwh / 60 * random.lognormal(0, 0.4, rows)).round(1),
        "exported": (random.exponential(80, rows) * (random.random(rows) < 0.3)).round(),
        "people": people,
        "days_late": (random.exponential(20, rows) * (random.random(rows) < 0.4)).round(),
        "region": random.choice(["coast", "city", "hills"], rows),
    }
    return pd.DataFrame(table | dict(_flags(random, rows, paper=0.3, debit=0.5)))


def power(random: Generator) -> Formula:
    """A rate that rises past an allowance, a credit, and rounding to cents."""
    pieces = {
        "standing": Piece("{a}", constants=_about(random, a=12), optional=False),
        "rate": Piece(" + {a} * kwh", constants=_about(random, a=0.2), optional=False),
        "excess": Piece(" + {a} * max(kwh - {x}, 0)", {"x": (300, 50)}, _about(random, a=0.15)),
        "exported": Piece(" - {a} * exported", constants=_about(random, a=0.1)),
        "peak": Piece(" + cases(peak > {x}: {a})", {"x": (6, 1)}, _about(random, a=12)),
        "late": Piece(" + cases(days_late > {x}: {a})", {"x": (14, 4)}, _about(random, a=10)),
        "paper": Piece(" + cases(paper: {a})", constants=_about(random, a=4)),
        "hills": Piece(" + cases(region = hills: {a})", constants=_about(random, a=5)),
    }
    frame = "value := round({standing}{rate}{excess}{exported}{peak}{late}{paper}{hills}, 2)."
    return Formula(frame, pieces, frozenset({"paper", "hills"}), households)


def rentals(random: Generator, rows: int) -> pd.DataFrame:
    days = random.geometric(0.2, rows)
    table = {
        "days": days,
        "km": (days * random.lognormal(4.4, 0.6, rows)).round(),
        "age": random.integers(19, 75, rows),
        "drivers": random.choice([1, 1, 2, 3], rows),
        "fuel_short": (random.exponential(12, rows) * (random.random(rows) < 0.3)).round(),
        "car": random.choice(["small", "family", "van"], rows, p=[0.5, 0.35, 0.15]),
    }
    return pd.DataFrame(table | dict(_flags(random, rows, one_way=0.2, member=0.35)))


def rental(random: Generator) -> Formula:
    """A daily rate by cases, times a discount, and a surcharge for each day."""
    pieces = {
        "van": Piece("car = van: {a}, ", constants=_about(random, a=80)),
        "family": Piece("car = family: {a}, else: {b}", constants=_about(random, a=52, b=28), optional=False),
        "week": Piece("cases(days >= {x}: {a}, else: 1)", {"x": (7, 1)}, {"a": 0.85}, optional=False),
        "km": Piece(" + {a} * km", constants=_about(random, a=0.08)),
        "young": Piece(" + cases(age < {x}: {a} * days)", {"x": (26, 2)}, _about(random, a=12)),
        "one_way": Piece(" + cases(one_way: {a})", constants=_about(random, a=40)),
        "fuel": Piece(" + {a} * fuel_short", constants=_about(random, a=2.5)),
        "drivers": Piece(" + cases(drivers > {x}: {a})", {"x": (1, 1)}, _about(random, a=15)),
        "member": Piece(" - cases(member: {a})", constants=_about(random, a=10)),
    }
    frame = "daily := cases({van}{family}).\nvalue := days * daily * {week}{km}{young}{one_way}{fuel}{drivers}{member}."
    return Formula(frame, pieces, frozenset({"drivers", "member"}), rentals)


def jobs(random: Generator, rows: int) -> pd.DataFrame:
    area = random.lognormal(4.3, 0.5, rows).round()
    table = {
        "area": area,
        "rooms": np.maximum(1, (area / 25 + random.normal(0, 1, rows)).round()),
        "floor": random.integers(0, 9, rows),
        "travel": random.gamma(2, 9, rows).round(),
        "notice": random.integers(0, 15, rows),
        "kind": random.choice(["home", "office", "shop"], rows, p=[0.6, 0.25, 0.15]),
    }
    return pd.DataFrame(table | dict(_flags(random, rows, pets=0.25, weekend=0.25)))


def cleaning(random: Generator) -> Formula:
    """A logarithm, a capped charge for travel, and two tiers by notice."""
    pieces = {
        "size": Piece("{a} * log(area)", constants=_about(random, a=12), optional=False),
        "rooms": Piece(" + {a} * rooms", constants=_about(random, a=9)),
        "weekend": Piece("cases(weekend: {a}, else: 1)", constants={"a": 1.3}, optional=False),
        "travel": Piece(" + {a} * min(travel, {x})", {"x": (25, 5)}, _about(random, a=0.9), optional=False),
        "urgent": Piece("notice < {x}: {a}, ", {"x": (2, 1)}, _about(random, a=32)),
        "soon": Piece("notice < {x}: {a}", {"x": (7, 1)}, _about(random, a=12), optional=False),
        "office": Piece(" + cases(kind = office: {a})", constants=_about(random, a=14)),
        "pets": Piece(" + cases(pets: {a})", constants=_about(random, a=6)),
        "floor": Piece(" + {a} * floor", constants=_about(random, a=1.2)),
    }
    frame = "value := ({size}{rooms}) * {weekend}{travel} + cases({urgent}{soon}){office}{pets}{floor}."
    return Formula(frame, pieces, frozenset({"pets", "floor"}), jobs)


GAINS = (4.0, 0.5, 6.0)
CONTROLLER = "error := wanted - heat.\nvalve := min(max(50 + {}, 0), 100).\n"
WRONG_CONTROLLERS = (
    "2 * error + 1.2 * integral + 1.5 * (error - last_error)",
    "4 * error + 0.5 * integral - 6 * (error - last_error)",
    "7 * error + 3 * (error - last_error)",
)


def heater_log(random: Generator, rows: int) -> pd.DataFrame:
    """A tank under a PID controller with `GAINS`, whose valve can saturate. Its opening is logged with noise of 2."""
    heat, integral, last_error, wanted, log = 40.0, 0.0, 0.0, 40.0, []
    for step in range(rows):
        wanted = wanted if step % 25 else float(random.integers(30, 51))
        reading = round(heat + random.normal(0, 0.3), 1)
        error = round(wanted - reading, 1)
        valve = float(np.clip(50 + np.dot(GAINS, [error, integral, error - last_error]), 0, 100))
        log.append((wanted, reading, round(integral, 1), last_error, round(valve + random.normal(0, 2), 1)))
        heat += 0.1 * (15 + valve / 2 - heat) + random.normal(0, 0.2)
        integral, last_error = integral + error, error
    return pd.DataFrame(log, columns=["wanted", "heat", "integral", "last_error", "opening"])


def gains_of(controller: Theory) -> np.ndarray:
    """How far its valve opens for one unit of error, of integral, and of change in the error."""
    probes = {"wanted": 40, "heat": [40, 39, 40, 40], "integral": [0, 0, 1, 0], "last_error": [0, 1, 0, -1]}
    openings = controller.predict(pd.DataFrame(probes))
    return openings[1:] - openings[0]
