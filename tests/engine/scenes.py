"""The scripted scenes that Unity's real C# played, rebuilt on our engine from the rules in their files."""

from uuid import UUID

import numpy as np

from samesight.engine import Agent, BufferSensor, Group, Sensor, StackingSensor
from samesight.protocol.channels import FloatPropertiesChannel, RawBytesChannel

AGGREGATIONS = {"Average": "average", "MostRecent": "most_recent", "Sum": "sum", "Histogram": "histogram"}


class Pattern(Sensor):
    def __init__(self, agent, entry):
        super().__init__(entry["name"], entry["shape"], png=entry["compression"] == "PNG")
        self.agent = agent

    def write(self, writer):
        c, h, w = np.indices(self.shape)
        start = 17 * self.agent.k + 3 * self.agent.episodes + 29 * self.agent.acts
        writer[:] = ((start + 64 * c + 8 * h + w) % 256).astype(np.float32) / 255


class Scripted(Agent):
    def __init__(self, scene, k, entry):
        self.scene, self.k, self.entry, self.name = scene, k, entry, entry["name"]
        self.keys = entry.get("reads_parameters", [])
        self.episodes = self.acts = self.x = self.decisions = 0
        self.values = [0] * len(self.keys)
        sensors = [StackingSensor(Pattern(self, each), each.get("stack", 1)) for each in entry.get("visual", [])]
        self.buffer = entry.get("buffer") and BufferSensor(entry["buffer"]["max"], 2, name=entry["buffer"]["name"])
        super().__init__(
            entry["behavior"],
            continuous=entry["continuous"],
            branches=entry["branches"],
            vector_size=4 + len(self.keys),
            vector_stack=entry.get("vector_stack", 1),
            sensors=sensors + ([self.buffer] if self.buffer else []),
            max_step=entry.get("max_step", 0),
            team=entry.get("team", 0),
            decision_period=entry["decision_period"],
            decision_offset=entry.get("decision_step", 0),
            act_between_decisions=entry.get("take_actions_between_decisions", True),
        )

    def on_episode_begin(self):
        self.episodes += 1
        self.acts = self.x = 0
        self.values = [self.academy.parameters.get(key, -1) for key in self.keys]
        self.scene.note("episode_begin", self.name)

    def collect_observations(self, sensor):
        self.scene.note("collect", self.name)
        sensor.add(self.k, self.episodes, self.step_count, self.x, self.values)
        for i in range((self.acts + self.k) % 5 if self.buffer else 0):
            self.buffer.append([i + 1, self.acts])

    def write_action_mask(self, mask):
        self.decisions += 1
        if self.entry.get("masks") and self.acts >= 2:
            for branch, size in enumerate(self.entry["branches"]):
                mask.set_enabled(branch, (self.acts + self.k + branch) % size, False)

    def on_action_received(self, actions):
        if not self.decisions and self.academy.training and self.behavior == self.academy.agents[0].behavior:
            # The listed difference: until its first decision, Unity hands an agent the action of agent 0.
            assert not actions.continuous.any() and not actions.discrete.any()
            actions = self.academy.agents[0].last_actions
        self.last_actions = actions
        continuous, discrete = actions.continuous.tolist(), actions.discrete.tolist()
        self.scene.note("action", self.name, continuous, discrete)
        self.acts += 1
        self.x += sum(continuous) + sum(discrete)
        self.add_reward(0.125 + 0.25 * sum(continuous[:1]) + 0.5 * sum(discrete[:1]))
        if self.acts == self.entry.get("end_episode_at_acts"):
            self.add_reward(1)
            self.end_episode()

    def heuristic(self, actions):
        actions.continuous[0] = (self.scene.tick % 9 - 4) / 4
        actions.discrete[0] = (self.scene.tick + 1) % 3


class Scene:
    def __init__(self, academy, description):
        self.academy, self.script, self.tick, self.events = academy, description["script"], -1, []
        self.agents = {entry["name"]: Scripted(self, k, entry) for k, entry in enumerate(description["agents"])}
        for agent in self.agents.values():
            if agent.entry.get("active_at_start", True):
                academy.add(agent)
        self.groups = {
            entry["name"]: Group(academy, [self.agents[name] for name in entry["members"]])
            for entry in description.get("groups", [])
        }
        academy.on_reset(lambda: self.note("environment_reset"))
        for key in description.get("parameter_callbacks", []):
            academy.parameters.on_change(key, lambda value, key=key: self.note("parameter_callback", key, value))
        self.raw = None
        if "raw_bytes_channel" in description:
            self.raw, self.floats = RawBytesChannel(UUID(description["raw_bytes_channel"])), FloatPropertiesChannel()
            academy.add_side_channel(self.raw)
            academy.add_side_channel(self.floats)

    def note(self, *event):
        self.events.append([self.tick, *event])

    def run_tick(self):
        self.tick += 1
        for entry in self.script:
            if entry["tick"] == self.tick:
                self.perform(entry)
        self.academy.step()
        for data in self.raw.get_and_clear_received_messages() if self.raw else ():
            self.note("raw_bytes_received", data.hex())

    def perform(self, entry):
        agent, group = self.agents.get(entry.get("agent")), self.groups.get(entry.get("group"))
        value = entry.get("value")
        {
            "RequestDecision": lambda: agent.request_decision(),
            "RequestAction": lambda: agent.request_action(),
            "AddReward": lambda: agent.add_reward(value),
            "SetReward": lambda: agent.set_reward(value),
            "EndEpisode": lambda: agent.end_episode(),
            "EpisodeInterrupted": lambda: agent.interrupt_episode(),
            "Enable": lambda: self.academy.add(agent),
            "Disable": lambda: self.academy.remove(agent),
            "RegisterAgent": lambda: group.add(agent),
            "UnregisterAgent": lambda: group.remove(agent),
            "AddGroupReward": lambda: group.add_reward(value),
            "SetGroupReward": lambda: group.set_reward(value),
            "EndGroupEpisode": lambda: group.end_episode(),
            "GroupEpisodeInterrupted": lambda: group.interrupt_episode(),
            "Stat": lambda: self.academy.add_stat(entry["key"], value, AGGREGATIONS[entry["aggregation"]]),
            "SendRawBytes": lambda: self.raw.send_raw_data(bytes.fromhex(entry["hex"])),
            "SetFloatProperty": lambda: self.floats.set_property(entry["key"], value),
        }[entry["do"]]()
