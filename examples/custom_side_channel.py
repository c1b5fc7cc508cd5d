"""A script and a game that talk on a side channel of their own.

python examples/custom_side_channel.py

The game here is in Python, so that the example runs without Unity. In Unity its end is a C# SideChannel with the
same id, given to SideChannelManager.RegisterSideChannel.
"""

from uuid import UUID

from samesight.engine import Agent, OutgoingMessage, SideChannel
from samesight.envs import UnityEnvironment


class LevelChannel(SideChannel):
    """Carries a level's name and its wall heights. Both ends write and read the items in the same order."""

    def __init__(self, on_level):
        super().__init__(UUID("7d5f0c4e-3b1a-4c58-9e26-a41f8b6d2c93"))
        self.on_level = on_level

    def send(self, name, walls):
        message = OutgoingMessage()
        message.write_string(name)
        message.write_float32_list(walls)
        self.queue_message_to_send(message)  # It leaves with the next step or reset.

    def on_message_received(self, msg):
        self.on_level(msg.read_string(), msg.read_float32_list())


class Climber(Agent):
    def __init__(self):
        super().__init__("Climber", continuous=1, vector_size=1)
        self.highest_wall = 0

    def collect_observations(self, sensor):
        sensor.add(self.highest_wall)


def build_game(academy):
    climber = academy.add(Climber())

    def load(name, walls):
        climber.highest_wall = max(walls)
        channel.send(name, sorted(walls))

    channel = LevelChannel(load)
    academy.add_side_channel(channel)


def main():
    channel = LevelChannel(lambda name, walls: print(f"The game built {name} with walls {walls}"))
    with UnityEnvironment("python:custom_side_channel:build_game", side_channels=[channel]) as env:
        for name, walls in [("meadow", [0.5, 0.25]), ("canyon", [3.0, 8.0, 5.5])]:
            channel.send(name, walls)
            env.reset()
            decisions, _ = env.get_steps("Climber?team=0")
            print(f"The agent sees a wall of {decisions.obs[0][0, 0]}")


if __name__ == "__main__":
    main()
