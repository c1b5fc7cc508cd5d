"""See one of two cues, wait in the dark, then name it. The best return is 1; without memory it is 0."""

from samesight.engine import Academy, Actions, Agent, VectorSensor


class Witness(Agent):
    def __init__(self, wait: int) -> None:
        super().__init__("Cue", branches=[2], vector_size=3)
        self.wait = wait

    def on_episode_begin(self) -> None:
        self.cue, self.clock = int(self.rng.integers(2)), 0

    def collect_observations(self, sensor: VectorSensor) -> None:
        sensor.add_one_hot(self.cue if self.clock == 0 else -1, 2)
        sensor.add(self.clock == self.wait)

    def on_action_received(self, actions: Actions) -> None:
        if self.clock < self.wait:
            self.clock += 1
        else:
            self.add_reward(1 if actions.discrete[0] == self.cue else -1)
            self.end_episode()

    def heuristic(self, actions: Actions) -> None:
        actions.discrete[0] = self.cue


def build(academy: Academy, agents: int = 16, wait: int = 3) -> None:
    for _ in range(agents * academy.num_areas):
        academy.add(Witness(wait))
