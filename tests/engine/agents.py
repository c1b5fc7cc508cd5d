from samesight.engine import Agent


class Logger(Agent):
    """Observes what `see(agent)` returns, keeps every action, and earns 1 for each."""

    def __init__(self, behavior="Logger", see=lambda agent: [agent.step_count], **options):
        super().__init__(behavior, **{"continuous": 1, "vector_size": 1, **options})
        self.see, self.taken, self.begun = see, [], 0

    def on_episode_begin(self):
        self.begun += 1

    def collect_observations(self, sensor):
        sensor.add(self.see(self))

    def on_action_received(self, actions):
        self.taken.append([*actions.continuous.tolist(), *actions.discrete.tolist()])
        self.add_reward(1)

    def heuristic(self, actions):
        actions.continuous[:] = -self.step_count


def run(academy, steps):
    for _ in range(steps):
        academy.step()
