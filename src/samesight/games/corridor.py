"""Walk to the far end of a corridor for a reward of 1. One of three doors leads on, and the others lead back.

The environment parameter `length` sets the distance. At the default, random play arrives in three episodes of
a million. The furthest room of each episode is reported as the statistic `Corridor/Furthest room`.
"""

from samesight.engine import Academy, Actions, Agent, VectorSensor

DOORS = 3
ONWARD = 1
LONGEST = 30


class Explorer(Agent):
    def __init__(self) -> None:
        super().__init__("Corridor", branches=[DOORS], vector_size=LONGEST + 1, max_step=40)
        self.furthest = 0

    def on_episode_begin(self) -> None:
        self.length = min(max(round(self.academy.parameters.get("length", 18)), 1), LONGEST)
        self.room = self.furthest = 0

    def collect_observations(self, sensor: VectorSensor) -> None:
        sensor.add_one_hot(self.room, LONGEST + 1)

    def on_action_received(self, actions: Actions) -> None:
        self.room = self.room + 1 if actions.discrete[0] == ONWARD else max(self.room - 1, 0)
        self.furthest = max(self.furthest, self.room)
        if self.room == self.length:
            self.add_reward(1)
            self.end_episode()

    def heuristic(self, actions: Actions) -> None:
        actions.discrete[0] = ONWARD


def build(academy: Academy, agents: int = 16) -> None:
    explorers = {each.id: each for each in (academy.add(Explorer()) for _ in range(agents * academy.num_areas))}
    academy.on_episode_end(lambda end: academy.add_stat("Corridor/Furthest room", explorers[end.agent.id].furthest))
