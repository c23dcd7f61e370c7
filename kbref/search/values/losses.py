"""How badly a value fits the rows, in nats: as an estimate of an amount, or as a score of a risk."""

from abc import ABC, abstractmethod
from copy import copy

import numpy as np

from kbref.data.dataset import Dataset
from kbref.evaluate.risk import fit_curve, probabilities
from kbref.logic.risks import Curve
from kbref.settings import tuning

# Residuals under this share of the amounts are rounding error, even in float32.
PRECISION = 1e-7


class Loss(ABC):
    """What is not known of the rows, such as their noise or the curve of a score, is set by `at`."""

    # The nats that an edit must gain on these rows to be worth reading.
    least_gain = 0.0
    target: np.ndarray
    weights: np.ndarray

    @abstractmethod
    def at(self, values: np.ndarray) -> "Loss": ...

    @abstractmethod
    def rows(self, values: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def total(self, values: np.ndarray) -> float:
        """Up to a constant."""

    @abstractmethod
    def newton(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each row, how hard it pulls its value up, and the curvature of its loss."""

    def scouting(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As `newton`, for finding what is missing: a row that is far off must not be given up on."""
        return self.newton(values)

    def bold(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """As `newton`, for a first step that no outlier shortens. None where that is the same."""
        return None

    def absorbed(self, values: np.ndarray) -> list[np.ndarray]:
        """The changes to the values that make no difference."""
        return []

    @property
    def smooth(self) -> "Loss":
        """The loss of which `newton` gives the slopes."""
        return self

    def pays(self, before: np.ndarray, after: np.ndarray, price: float) -> bool:
        return self.total(before) - self.total(after) > price

    def signal(self, values: np.ndarray) -> float:
        """The evidence, by ranks, that the values rise with the target."""
        ranks = [np.searchsorted(np.sort(side), side) for side in (values, self.target)]
        if not all(np.ptp(side[self.weights > 0]) for side in ranks):
            return 0.0
        matrix = np.cov(ranks, aweights=self.weights)
        share = max(matrix[0, 1], 0) ** 2 / (matrix[0, 0] * matrix[1, 1])
        return float(-self.weights.sum() / 2 * np.log(max(1 - share, 1e-9)))


class Logistic(Loss):
    """Log loss through the curve that fits best, so rescaling a score changes nothing. A target may be a fraction."""

    def __init__(self, target: np.ndarray, weights: np.ndarray) -> None:
        self.target, self.weights, self._curve = target, weights, Curve(0, 0)
        self.least_gain = tuning().values.least_gain_of_score * float(weights.sum())
        self._latest: list[tuple[np.ndarray, Curve]] = []

    def at(self, values: np.ndarray) -> "Logistic":
        curve, other = self._fitted(values), copy(self)
        # Under a flat curve no edit would seem to matter.
        slope = max(curve.slope, 0.1 / (float(values.std()) or 1.0))
        other._curve = Curve(curve.intercept - (slope - curve.slope) * float(values.mean()), slope)
        return other

    def rows(self, values: np.ndarray) -> np.ndarray:
        return self._rows(self._curve, values)

    def total(self, values: np.ndarray) -> float:
        return float(self._rows(self._fitted(values), values).sum()) if np.isfinite(values).all() else np.inf

    def newton(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        chances, slope = probabilities(self._curve, values), self._curve.slope
        return self.weights * slope * (self.target - chances), self.weights * slope**2 * chances * (1 - chances)

    def absorbed(self, values: np.ndarray) -> list[np.ndarray]:
        return [np.ones(len(values)), values - values.mean()]

    def _rows(self, curve: Curve, values: np.ndarray) -> np.ndarray:
        odds = curve.intercept + curve.slope * values
        return self.weights * (np.maximum(odds, 0) + np.log1p(np.exp(-np.abs(odds))) - self.target * odds)

    def _fitted(self, values: np.ndarray) -> Curve:
        for known, curve in self._latest:
            if known is values:
                return curve
        self._latest[:] = [(values, curve := fit_curve(values, self.target, self.weights)), *self._latest[:7]]
        return curve


class Residuals(Loss):
    """The loss of an estimate. The size of the noise is unknown, so evidence goes by the log of the sum over rows."""

    def __init__(self, dataset: Dataset) -> None:
        assert dataset.amounts is not None
        self.target, self.weights = dataset.amounts, dataset.row_weights / dataset.row_weight
        self.least_gain = tuning().values.least_gain_of_estimate * float(self.weights.sum())
        self._least = PRECISION * (float(np.abs(self.target).mean()) or 1.0)
        self._scales: np.ndarray | float = 1.0
        self._unit = self._sum = self._floor = 1.0
        self._reach = np.inf

    @abstractmethod
    def _error(self, values: np.ndarray) -> np.ndarray:
        """Each row's part in the owner's metric."""

    @abstractmethod
    def _misfit(self, values: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def _measure_noise(self, values: np.ndarray) -> tuple[float, float]:
        """Gives the misfit that makes one nat, and that of a row with only rounding error."""

    def at(self, values: np.ndarray) -> "Residuals":
        other = copy(self)
        unit, floor = other._measure_noise(values)
        other._unit, other._floor = unit + floor, floor * float(self.weights.sum())
        other._sum = float(self.weights @ other._misfit(values)) + other._floor
        return other

    def rows(self, values: np.ndarray) -> np.ndarray:
        return self.weights * self._misfit(values) / self._unit

    def total(self, values: np.ndarray) -> float:
        summed = float(self.weights @ self._misfit(values)) + self._floor
        return self._sum / self._unit * float(np.log(summed / self._sum)) if np.isfinite(summed) else np.inf

    def pays(self, before: np.ndarray, after: np.ndarray, price: float) -> bool:
        """Noise is seldom as it is modelled, so the gain must also be large beside its own spread over the rows."""
        settings, gains = tuning().values, self.rows(before) - self.rows(after)
        plain, weights = self._error(before) - self._error(after), np.where(self.weights > 0, self.weights, 1)
        # A few mistyped amounts would outweigh all the other rows.
        plain[np.abs(self.target - before) / self._scales > settings.typo_reach * self._reach] = 0
        # With a weight that stands for copies, the spread is that of whole rows.
        spread = gains @ gains / min(1.0, float(weights @ weights / weights.sum()))
        is_broad = settings.sandwich_credit * max(gains.sum(), 0) ** 2 > price * spread
        is_harmless = self.weights @ plain >= -settings.metric_errors * np.sqrt(self.weights @ plain**2)
        return super().pays(before, after, price) and bool(is_broad and is_harmless)

    def _standardised(self, values: np.ndarray) -> np.ndarray:
        """Sets the scales by whichever power of the estimate the noise grows with, and gives the residuals in them."""
        sizes, misses = np.abs(values), np.abs(self.target - values) + self._least
        sizes = sizes / (float(sizes.mean()) or 1.0) + 0.1
        kept, logs = max(1, len(values) * 19 // 20), np.log(sizes).mean()

        def badness(power: float) -> float:
            typical = np.partition(misses / sizes**power, kept - 1)[:kept].mean()
            return float(len(values) * (np.log(typical) + power * logs)) + (power > 0) * tuning().evidence.signal

        self._scales = sizes ** min((0.0, 0.5, 1.0), key=badness)
        return np.asarray((self.target - values) / self._scales)


class Squares(Residuals):
    """Squared error, but that past `_reach` a residual counts by its logarithm."""

    def newton(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        pull, curvature = self.bold(values)
        trust = 1 / np.maximum(1, np.abs(self.target - values) / self._scales / self._reach) ** 2
        return pull * trust, curvature * trust

    def scouting(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        curvature, reach = self.bold(values)[1], self._reach * self._scales
        return curvature * np.clip(self.target - values, -reach, reach), curvature

    def bold(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        curvature = self.weights / (self._unit * self._scales**2)
        return curvature * (self.target - values), curvature

    def _error(self, values: np.ndarray) -> np.ndarray:
        return (self.target - values) ** 2

    def _misfit(self, values: np.ndarray) -> np.ndarray:
        misses = np.abs(self.target - values) / self._scales
        misfit, far = misses**2 / 2, misses > self._reach
        misfit[far] = self._reach**2 * (0.5 + np.log(misses[far] / self._reach))
        return misfit

    def _measure_noise(self, values: np.ndarray) -> tuple[float, float]:
        settings, residuals = tuning().values, self._standardised(values)
        misses = np.sort(np.abs(residuals))
        near, far = misses[len(misses) * 17 // 20], misses[len(misses) * 19 // 20]
        least = max(float(misses.mean()), self._least)
        reach = max(settings.outlier_reach * far, least)
        rising = np.mean(residuals[np.abs(residuals) >= near] > 0)

        def dispersion(edge: float) -> float:
            return float(np.mean(np.minimum(misses, edge) ** 2) / np.mean(misses <= edge))

        if np.mean(self.target == 0) > settings.many_zeros:
            reach = max(reach, 1e3 * misses[-1])
        elif min(rising, 1 - rising) >= settings.even_tails:
            reach = min(reach, max(near, least), key=lambda edge: dispersion(edge) / np.mean(misses <= edge) ** 3)
        else:
            # A long tail on one side is part of the mean. Only what a gap sets apart from it is not.
            reaches = np.maximum(reach, settings.outlier_reach * misses)
            reach = reaches[np.argmax(np.append(misses[1:], np.inf) > reaches)]
        self._reach = reach
        return dispersion(reach), self._least**2


class Absolutes(Residuals):
    """Absolute error, whose slopes are those of reweighted squares."""

    def newton(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        residuals = (self.target - values) / self._scales
        misses = np.abs(residuals)
        curvature = self.weights / (self._unit * self._scales**2 * np.maximum(misses, misses.mean() / 4 + self._least))
        return curvature * (self.target - values), curvature

    def scouting(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        curvature = self.weights / (self._unit * self._scales) ** 2
        return curvature * self._unit * self._scales * np.clip((self.target - values) / self._least, -1, 1), curvature

    def bold(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        curvature = self.scouting(values)[1]
        return curvature * (self.target - values), curvature

    def _error(self, values: np.ndarray) -> np.ndarray:
        return np.abs(self.target - values)

    def _misfit(self, values: np.ndarray) -> np.ndarray:
        return self._error(values) / self._scales

    def _measure_noise(self, values: np.ndarray) -> tuple[float, float]:
        misses = np.sort(np.abs(self._standardised(values)))
        return float(np.minimum(misses, misses[len(misses) * 19 // 20] + misses.mean()).mean()), self._least


class Counts(Residuals):
    """Poisson deviance, with the dispersion that the rows show."""

    def newton(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        curvature = self.weights / (self._unit * self._rates(values))
        return curvature * (self.target - values), curvature

    def _rates(self, values: np.ndarray) -> np.ndarray:
        return np.maximum(values, self._least / PRECISION / 1e3)

    def _error(self, values: np.ndarray) -> np.ndarray:
        rates, counts = self._rates(values), np.maximum(self.target, 0)
        deviance = rates - counts + counts * np.log(np.maximum(counts, self._least) / rates)
        return np.maximum(deviance, 0) + rates - values

    _misfit = _error

    def _measure_noise(self, values: np.ndarray) -> tuple[float, float]:
        pearson = float(np.mean((self.target - values) ** 2 / self._rates(values)))
        # A few counts where next to none was expected would swamp Pearson's measure.
        return min(pearson, 1 + 8 * float(self._error(values).mean())), self._least * PRECISION


ESTIMATE_LOSSES: dict[object, type[Residuals]] = {None: Squares, "rmse": Squares, "mae": Absolutes, "poisson": Counts}
