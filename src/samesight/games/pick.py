"""Name the colour of the one marked entity among two to six. The best return is 1; guessing earns 1/3."""

from samesight.engine import Academy, Actions, Agent, BufferSensor, VectorSensor

COLOURS = 3
MOST_ENTITIES = 6


class Picker(Agent):
    def __init__(self) -> None:
        self.entities = BufferSensor(MOST_ENTITIES, COLOURS + 1)
        super().__init__("Pick", branches=[COLOURS], sensors=[self.entities])

    def on_episode_begin(self) -> None:
        count = self.rng.integers(2, MOST_ENTITIES + 1)
        self.colours: list[int] = self.rng.integers(COLOURS, size=count).tolist()
        self.marked = int(self.rng.integers(count))

    def collect_observations(self, sensor: VectorSensor) -> None:
        for index, colour in enumerate(self.colours):
            self.entities.append([*(colour == each for each in range(COLOURS)), index == self.marked])

    def on_action_received(self, actions: Actions) -> None:
        self.add_reward(actions.discrete[0] == self.colours[self.marked])
        self.end_episode()

    def heuristic(self, actions: Actions) -> None:
        actions.discrete[0] = self.colours[self.marked]


def build(academy: Academy, agents: int = 16) -> None:
    for _ in range(agents * academy.num_areas):
        academy.add(Picker())
