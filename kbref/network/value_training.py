"""Train the network of a value, under a penalty that draws each weight and cut back to the owner's.

Weights move in units that change the output by one spread of the errors, or one logit. The loss is scaled so that
its gradient in those units is a standard score, and so a penalty of 2 holds a weight unless it is 2 errors off.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from kbref.evaluate.risk import fit_curve, probabilities
from kbref.network.descent import ProximalAdam, descend
from kbref.network.model import one_thread, torch_device
from kbref.network.values import Batch, ValueNetwork
from kbref.search.values.losses import Logistic, Loss
from kbref.settings import tuning

BATCH_ROWS = 4_096
# From the output, the target and the weights of some rows, and the curve's two parameters, to the loss.
Misfit = Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]


@one_thread()
def train_value(network: ValueNetwork, loss: Loss, device: str) -> list[np.ndarray]:
    """How far each weight has moved, and each cut, in spreads; and the weights of the new links."""
    settings, place, given = tuning().network, torch_device(device), network.trace.output
    is_score = isinstance(loss.smooth, Logistic)
    curvature = loss.at(given).scouting(given)[1]
    misfit = _log_loss(given, loss) if is_score else _spread_of_errors
    # An error counts for less on a row whose noise is larger.
    row_weights = loss.weights if is_score else curvature
    sizes = np.nan_to_num(1 / _sensitivities(network, curvature / loss.weights.sum(), is_score), posinf=0)
    kinds = np.repeat(range(4), [*network.sizes, 2])
    sizes = np.append(sizes, [1, 1])
    paces = np.where(kinds == 1, np.minimum(1, settings.cut_step / (sizes + 1e-30)), 1) * settings.value_rate
    holds = np.array([settings.constant_penalty, settings.shift_penalty, settings.link_penalty, 0])[kinds]
    units, rates, penalties, target, weights = (
        torch.tensor(part, dtype=torch.float32, device=place)
        for part in (sizes, paces, holds, loss.target, row_weights)
    )
    optimiser, scale = ProximalAdam(torch.zeros_like(units)), float(loss.weights.sum()) ** 0.5
    batches = -(-len(given) // BATCH_ROWS)

    def batch_loss(batch: Batch, rows: slice, point: Tensor) -> Tensor:
        moves, shifts, links, curve = (point * units).split([*network.sizes, 2])
        output = network.output(moves[:, None], shifts[:, None], links @ batch.features, batch)
        return misfit(output, target[rows], weights[rows] * (batches / scale**2), curve) * scale

    def update(gradient: Tensor, step: int) -> None:
        cooled = settings.value_cooling ** (step / settings.value_steps)
        optimiser.step(gradient.nan_to_num(0, 0, 0), rates * cooled, 0, penalties)

    slices = [slice(start, None, batches) for start in range(batches)]
    losses = [partial(batch_loss, network.batch(rows, place), rows) for rows in slices]
    descend(optimiser.parameters, losses, update, range(settings.value_steps))
    return [part.cpu().double().numpy() for part in (optimiser.parameters * units).split([*network.sizes, 2])[:3]]


def _sensitivities(network: ValueNetwork, curvature: np.ndarray, is_centred: bool) -> np.ndarray:
    """How much each parameter moves the output, in units of the noise of a row."""
    weights, cuts, _ = network.sizes
    own = torch.zeros(weights + cuts + 1, len(curvature), requires_grad=True)
    output = network.output(own[:weights], own[weights:-1], own[-1], network.batch(slice(None), torch.device("cpu")))
    slopes = torch.autograd.grad(output.sum() + 0 * own.sum(), own)[0].nan_to_num(0, 0, 0).double().numpy()
    sizes = []
    for slope in (*slopes[:-1], *(feature * slopes[-1] for feature in network.features)):
        # The curve of a score takes up any change that all rows share.
        size = curvature @ (slope - is_centred * (curvature @ slope) / curvature.sum()) ** 2
        sizes.append(size * (size > 1e-9 * (curvature @ slope**2)))
    return np.sqrt(sizes)


def _log_loss(given: np.ndarray, loss: Loss) -> Misfit:
    """A logistic output, which starts at the curve that fits the score as given."""
    curve = fit_curve(given, loss.target, loss.weights)
    chances = probabilities(curve, given)
    noise, spread = float(np.average(chances * (1 - chances), weights=loss.weights)), float(given.std()) or 1.0
    middle = curve.intercept + curve.slope * float(given.mean())

    def misfit(output: Tensor, target: Tensor, weights: Tensor, moved: Tensor) -> Tensor:
        shift, steepening = (moved / noise**0.5).unbind()
        odds = middle + shift + (curve.slope + steepening / spread) * (output - output.mean())
        return weights @ (softplus(odds) - target * odds)

    return misfit


def _spread_of_errors(output: Tensor, target: Tensor, weights: Tensor, _: Tensor) -> Tensor:
    """A linear output. The root makes the gradient a standard score however well it fits; far errors count less."""
    errors = (output - target) * (weights * len(weights)).sqrt()
    reach = tuning().network.error_reach * errors.detach().abs().mean() + 1e-9
    return (2 * reach**2 * ((1 + (errors / reach) ** 2).sqrt() - 1)).mean().add(1e-12).sqrt()
