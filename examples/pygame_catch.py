"""Catch a ball that falls at a slant. One frame does not show where it is heading, so the camera is stacked.

pip install pygame-ce
python examples/pygame_catch.py                             # train, then watch the model play
python examples/pygame_catch.py results/catch/Catch.onnx    # only watch
"""

import sys
from pathlib import Path

import numpy as np
import pygame

import samesight
from samesight.engine import Academy, Agent, CameraSensor, StackingSensor

COLUMNS, ROWS, CELL = 9, 7, 8


class Catcher(Agent):
    def __init__(self):
        self.screen = pygame.Surface((COLUMNS * CELL, ROWS * CELL))
        camera = CameraSensor(self.pixels, width=36, height=28, grayscale=True)
        super().__init__("Catch", branches=[3], sensors=[StackingSensor(camera, 2)])

    def on_episode_begin(self):
        self.x, self.y, self.drift = self.rng.integers(COLUMNS), 0, self.rng.choice([-1, 1])
        self.paddle = COLUMNS // 2

    def on_action_received(self, actions):
        self.paddle = min(max(self.paddle + actions.discrete[0] - 1, 1), COLUMNS - 2)
        if not 0 <= self.x + self.drift < COLUMNS:
            self.drift = -self.drift
        self.x, self.y = self.x + self.drift, self.y + 1
        if self.y == ROWS - 1:
            self.add_reward(1 if abs(self.x - self.paddle) <= 1 else -1)
            self.end_episode()

    def pixels(self):
        self.screen.fill("black")
        self.screen.fill("white", ((self.paddle - 1) * CELL, (ROWS - 1) * CELL, 3 * CELL, CELL))
        self.screen.fill("yellow", (self.x * CELL, self.y * CELL, CELL, CELL))
        return pygame.surfarray.array3d(self.screen).swapaxes(0, 1)  # pygame puts x first.


def build(academy, agents=16):
    catchers = [academy.add(Catcher()) for _ in range(agents)]
    academy.on_render(catchers[0].pixels)


def train():
    config = Path(__file__).with_suffix(".yaml")
    samesight.train(config, env="python:pygame_catch:build", run_id="catch", force=True, seed=0)
    return Path("results/catch/Catch.onnx")


def watch(model, episodes=40):
    """The game's own loop, with decisions from the ONNX file."""
    window, clock, returns = pygame.display.set_mode((6 * COLUMNS * CELL, 6 * ROWS * CELL)), pygame.time.Clock(), []
    with Academy(seed=0) as academy:
        catcher = academy.add(Catcher())
        academy.use_model(model, deterministic=True)
        academy.on_episode_end(lambda episode: returns.append(episode.reward))
        while len(returns) < episodes and not any(event.type == pygame.QUIT for event in pygame.event.get()):
            academy.step()
            pygame.transform.scale(catcher.screen, window.get_size(), window)
            pygame.display.flip()
            clock.tick(15)
    print(f"Mean return in play: {np.mean(returns or 0):.2f}")


if __name__ == "__main__":
    watch(sys.argv[1] if len(sys.argv) > 1 else train())
