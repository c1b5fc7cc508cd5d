"""A game of any shape, with random observations and short episodes: `python:tests.shapes_game:build`.

--env-args --behaviors Striker Goalie:1 --group 2 --vector 8 --goal 2 --buffer 5x4 --image 3x36x40 --branches 3 3

A behavior is NAME (team 0) or NAME:TEAM. `--teams 2` puts every plain NAME on two teams. Each team has `--agents`
agents, in groups of `--group` (0 means no groups). All agents end their episode together.
"""

from samesight.engine import Agent, Group, Sensor


class Noise(Sensor):
    def __init__(self, rng, name, shape, **options):
        super().__init__(name, [int(size) for size in str(shape).split("x")], **options)
        self.rng = rng

    def write(self, writer):
        writer[:] = self.rng.random(self.shape, "float32")
        if writer.ndim == 2:
            writer[self.rng.integers(len(writer) + 1) :] = 0


class Shaped(Agent):
    def on_action_received(self, actions):
        self.add_reward(0.01 * (sum(actions.continuous) + sum(actions.discrete)))

    def heuristic(self, actions):
        actions.continuous[:] = self.rng.uniform(-1, 1, len(actions.continuous))
        actions.discrete[:] = [self.rng.integers(size) for size in self.spec.action_spec.discrete_branches]


def build(
    academy,
    behaviors=("Shapes",),
    teams=1,
    agents=4,
    group=0,
    vector=(),
    goal=(),
    buffer=(),
    image=(),
    png=False,
    continuous=0,
    branches=(),
    steps=10,
):
    """With no sensor named there is a vector of 4, and with no action one branch of 3."""
    shapes = {"vector": vector, "goal": goal, "buffer": buffer, "image": image}
    if not any(shapes.values()):
        shapes["vector"] = [4]

    def make_agent(name, team):
        sensors = [
            Noise(academy.rng, f"{kind}{index}", shape, goal=kind == "goal", png=png and kind == "image")
            for kind, each in shapes.items()
            for index, shape in enumerate(each)
        ]
        sizes = [int(size) for size in branches] or ([] if continuous else [3])
        return academy.add(Shaped(name, team=team, sensors=sensors, continuous=continuous, branches=sizes))

    groups = []
    for behavior in behaviors:
        name, _, only_team = behavior.partition(":")
        for team in [int(only_team)] if only_team else range(teams):
            members = [make_agent(name, team) for _ in range(agents * academy.num_areas)]
            groups += (
                [Group(academy, members[at : at + group]) for at in range(0, len(members), group)] if group else []
            )

    @academy.on_step
    def end_episodes():
        if academy.step_count and academy.step_count % steps == 0:
            outcome = int(academy.rng.integers(-1, 2))
            for each in groups:
                each.add_reward(outcome * (-1) ** each.agents[0].team)
            for agent in academy.agents:
                agent.add_reward(outcome * (-1) ** agent.team)
                agent.end_episode()
