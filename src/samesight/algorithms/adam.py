"""Adam (Kingma and Ba, 2015, arXiv:1412.6980) over one flat block of weights.

`torch.optim` imports torch's compiler, which costs seconds and memory, and it spends longer per step in Python than
a small network spends on its gradient. With all weights in one block, a step is one call of torch's fused kernel.
"""

import copy
import math
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn

EPSILON = 1e-8


class Adam:
    """Takes over the storage of its parameters, so make it once they are on their device."""

    def __init__(
        self,
        named_parameters: Iterable[tuple[str, nn.Parameter]],
        learning_rate: float,
        betas: tuple[float, float] = (0.9, 0.999),
        max_norm: float = math.inf,
    ) -> None:
        self._parameters = {name: parameter for name, parameter in named_parameters if parameter.requires_grad}
        self.learning_rate, self._betas, self._max_norm = learning_rate, betas, max_norm
        self.skipped = self.skipped_in_a_row = 0
        """Steps left out because their gradient was not finite."""
        device = next(iter(self._parameters.values())).device
        self.weights, self.gradient = (torch.zeros(self._size(), device=device) for _ in range(2))
        for parameter, view in zip(self._parameters.values(), self._views(self.weights).values(), strict=True):
            parameter.data = view.copy_(parameter.data)
        self._reset_state()

    def speed_up(self, parameter: nn.Parameter, factors: Tensor) -> None:
        """Multiply the steps of a parameter's weights by `factors`, if the parameter is one of this optimizer's."""
        if any(each is parameter for each in self._parameters.values()):
            self._factors.append((parameter.data, factors))

    def for_prefix(self, prefix: str) -> "Adam":
        """Return an optimizer with moments of its own for the first parameters, whose names have this prefix."""
        other, _ = self.split(prefix)
        other._reset_state()
        return other

    def split(self, prefix: str) -> tuple["Adam", "Adam"]:
        """Return one for the first parameters, whose names have this prefix, and one for the rest.

        They share this one's moments, but count their own steps: see `follow`.
        """
        names = list(self._parameters)
        count = sum(name.startswith(prefix) for name in names)
        assert all(name.startswith(prefix) for name in names[:count])
        first = self._part(names[:count], 0)
        return first, self._part(names[count:], first._size())

    def follow(self, other: "Adam") -> None:
        """Take over another's learning rate and counts."""
        self.learning_rate = other.learning_rate
        self.skipped, self.skipped_in_a_row = other.skipped, other.skipped_in_a_row
        self._steps.copy_(other._steps)

    def gradient_of(self, loss: Tensor) -> tuple[Tensor, ...]:
        """Return it for `accumulate`. Unlike `backward`, this changes nothing, so threads can call it at once."""
        return torch.autograd.grad(loss, list(self._parameters.values()), materialize_grads=True)

    @torch.no_grad()
    def accumulate(self, gradient: Sequence[Tensor]) -> None:
        torch._foreach_add_(self.gradients, list(gradient))

    def step(self) -> None:
        """Apply the gradient that has accumulated since the last step, and clear it."""
        gradient = self.gradient
        norm = math.sqrt(torch.dot(gradient, gradient).item())
        if math.isfinite(norm):
            self.skipped_in_a_row = 0
            if norm > self._max_norm:
                gradient.mul_(self._max_norm / norm)
            before = [weights.clone() for weights, _ in self._factors]
            torch._fused_adam_(
                [self.weights],
                [gradient],
                [self._mean],
                [self._square],
                [],
                [self._steps.add_(1).to(gradient)],
                lr=self.learning_rate,
                beta1=self._betas[0],
                beta2=self._betas[1],
                weight_decay=0.0,
                eps=EPSILON,
                amsgrad=False,
                maximize=False,
            )
            for old, (weights, factors) in zip(before, self._factors, strict=True):
                weights.copy_(old.lerp_(weights, factors))
        else:
            self.skipped += 1
            self.skipped_in_a_row += 1
        gradient.zero_()

    def _part(self, names: list[str], start: int) -> "Adam":
        part = copy.copy(self)
        part._parameters = {name: self._parameters[name] for name in names}
        part.weights, part.gradient, part._mean, part._square = (
            block[start : start + part._size()] for block in (self.weights, self.gradient, self._mean, self._square)
        )
        part.gradients, part._steps = list(part._views(part.gradient).values()), self._steps.clone()
        addresses = {each.data_ptr() for each in part._parameters.values()}
        part._factors = [each for each in self._factors if each[0].data_ptr() in addresses]
        return part

    def _reset_state(self) -> None:
        self._factors: list[tuple[Tensor, Tensor]] = []
        self.gradients = list(self._views(self.gradient).values())
        """Each parameter's view of the flat gradient."""
        self._mean, self._square = torch.zeros_like(self.weights), torch.zeros_like(self.weights)
        self._steps = torch.zeros((), dtype=torch.int64)
        self.state = {"steps": self._steps}
        """Live views of all that a checkpoint must hold."""
        for kind, block in (("mean", self._mean), ("square", self._square)):
            self.state |= {f"{kind}.{name}": view for name, view in self._views(block).items()}

    def _size(self) -> int:
        return sum(map(_aligned_size, self._parameters.values()))

    def _views(self, block: Tensor) -> dict[str, Tensor]:
        views, offset = {}, int(block.storage_offset())
        for name, parameter in self._parameters.items():
            views[name] = block.as_strided(parameter.shape, parameter.stride(), offset)
            offset += _aligned_size(parameter)
        return views


def _aligned_size(parameter: Tensor) -> int:
    """Matrix kernels are fastest when each tensor starts on a 64-byte boundary."""
    return -(-parameter.numel() // 16) * 16
