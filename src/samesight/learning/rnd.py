"""Random network distillation: an observation is novel if a predictor cannot yet copy a random network on it."""

import torch
from torch import Tensor

from samesight.config.schema import RNDSettings
from samesight.learning.batch import Batch
from samesight.learning.signals import LearnedSignal, Loss
from samesight.learning.store import Store
from samesight.networks.body import Body


class RND(LearnedSignal):
    ignores_ends = True

    def __init__(self, settings: RNDSettings, store: Store) -> None:
        super().__init__(settings, store, settings.learning_rate)
        self.predictor = Body(store.spec.observation_specs, self.network_settings)
        self.target = Body(store.spec.observation_specs, self.network_settings).requires_grad_(False)

    def rewards(self, batch: Batch) -> Tensor:
        return self._errors(batch) * self.strength

    def loss(self, batch: Batch) -> Loss:
        error = self._errors(batch).mean()
        return Loss(error, {"Losses/RND Loss": error})

    def _errors(self, batch: Batch) -> Tensor:
        inputs = self.intake.forward(batch.observations)
        return torch.square(self.predictor.features(inputs) - self.target.features(inputs)).sum(1)
