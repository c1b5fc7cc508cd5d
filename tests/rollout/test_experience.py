import numpy as np
import pytest
import torch

from samesight.rollout.agents import AgentBatch, PlayerBatch
from samesight.rollout.batch import Batch
from samesight.rollout.buffer import INTERRUPTED, LEFT, RUNNING, TERMINATED
from samesight.rollout.observation_storage import ImageColumn
from samesight.specs import ActionSpec, BehaviorSpec, ObservationSpec
from tests.rollout.stream import Stream, record, steps_of

CPU = torch.device("cpu")
MEMORY = {"memory": {"memory_size": 8, "sequence_length": 2}, "hidden_units": 8}


def test_a_reward_pays_for_the_same_agents_previous_action():
    stream = Stream()
    stream.send(record(7, 1, reward=99), record(3, 10))
    stream.send(record(7, 2, reward=0.5))
    stream.send(record(3, 11, reward=-1, end="interrupted"))
    episodes = stream.send(record(7, 3, reward=2, end="done"), record(7, 4, reward=99), record(55, 0, end="done"))
    closed = stream.collector.take()
    assert stream.observed(closed.rows) == [10, 1, 2]
    assert stream.buffer.reward[closed.rows].tolist() == [-1, 0.5, 2]
    assert stream.buffer.ending[closed.rows].tolist() == [INTERRUPTED, RUNNING, TERMINATED]
    assert stream.observed(stream.buffer.next[closed.rows]) == [11, 2, None]
    assert (episodes.returns.tolist(), episodes.lengths.tolist()) == ([2.5], [2])


def test_steps_count_when_a_trajectory_closes_at_the_horizon():
    stream, counts = Stream(time_horizon=2), []
    for observed in range(6):
        stream.send(record(0, observed))
        counts.append(stream.collector.steps)
    assert counts == [0, 0, 2, 2, 4, 4]


def test_the_same_id_in_two_players_is_two_agents_and_a_reset_voids_only_one():
    stream = Stream()
    for player in (0, 1):
        stream.send(record(0, 10 * player), player=player)
    stream.collector.forget(0)
    for player in (0, 1):
        stream.send(record(0, 99, end="done"), player=player)
    assert stream.observed(stream.collector.take().rows) == [10]


def test_merged_players_put_all_endings_first():
    first, second = steps_of([record(1, 1), record(2, 2, end="done")]), steps_of([record(1, 3, end="interrupted")])
    agent_batch = AgentBatch.of([PlayerBatch(0, "A", first), PlayerBatch(4, "A", second)])
    assert agent_batch.steps.observations[0][:, 0].tolist() == [2, 3, 1]
    assert (agent_batch.players.tolist(), agent_batch.steps.interrupted.tolist()) == ([0, 4, 0], [False, True])


def test_rows_are_reused_over_many_short_episodes_with_fresh_ids():
    stream = Stream(hyperparameters={"batch_size": 10, "buffer_size": 50})
    stream.send(record(-1, 123))
    for agent in range(2000):
        stream.send(record(agent, agent), *([record(agent - 1, 0, end="done")] if agent else []))
        if stream.collector.waiting > 50:
            stream.collector.take()
            stream.collector.sweep(stream.algorithm.rows_to_keep())
    stream.collector.take()
    stream.send(record(-1, 0, end="done"))
    assert stream.buffer.used < 60
    assert stream.observed(stream.collector.take().rows) == [123]


def test_the_store_grows_without_losing_anything():
    stream = Stream(hyperparameters={"batch_size": 2, "buffer_size": 2}, time_horizon=3)
    for step in range(4):
        stream.send(*(record(agent, 10 * agent + step) for agent in range(900)))
    assert stream.observed(stream.collector.take().rows) == [
        10 * agent + step for agent in range(900) for step in range(3)
    ]


def test_an_agent_that_leaves_early_is_valued_with_those_who_stay():
    stream = Stream(trainer_type="poca")
    stream.send(record(0, 1, group=1), record(1, 10, group=1), record(2, 20, group=1), record(3, 30, group=2))
    stream.send(record(0, 2, end="done", group=1), record(1, 11, reward=3, group=1), record(2, 21, reward=4, group=1))
    stream.send(*(record(agent, 0, end="done", group=1) for agent in (1, 2)), record(1, 99, group=1))
    buffer, closed = stream.buffer, stream.collector.take()
    assert buffer.ending[closed.last_rows].tolist() == [LEFT, TERMINATED, TERMINATED]
    assert stream.observed(buffer.groupmates[closed.rows]) == [10, 20, 1, 20, 21, None, 1, 10, 11, None]
    assert stream.observed(buffer.groupmates[buffer.next[closed.last_rows[0]]]) == [11, 21]
    assert stream.algorithm.reward_signals["extrinsic"].rewards(Batch.of_rows(buffer, CPU, closed.rows))[0] == 3 + 4
    with torch.no_grad():
        assert (stream.algorithm._final_values(closed.last_rows)[:, 0] != 0).tolist() == [True, False, False]


def test_only_novelty_has_value_after_a_true_end():
    stream = Stream(reward_signals={"extrinsic": {}, "rnd": {}})
    stream.send(record(0, 1), record(1, 1))
    stream.send(record(0, 2, end="done"), record(1, 2, end="interrupted"))
    with torch.no_grad():
        values = stream.algorithm._final_values(stream.collector.take().last_rows)
    assert (values != 0).tolist() == [[False, True], [True, True]]


def play_two_agents(stream, steps):
    history = np.random.default_rng(1).normal(size=(steps, 2)).astype(np.float32)
    for first, second in history:
        stream.send(record(0, first), record(1, second))
    return history


def test_the_critics_memory_runs_along_each_agent_across_trajectories():
    stream = Stream(time_horizon=3, network_settings=MEMORY)
    history, critic = play_two_agents(stream, 7), stream.algorithm.critic
    closed = stream.collector.take()
    with torch.no_grad():
        values = stream.algorithm._estimate(closed.cut(2)).values[:, 0]
        final = stream.algorithm._final_values(closed.last_rows)[:, 0]
        features = critic.body.features([torch.from_numpy(history.T.reshape(-1, 1))])
        expected = critic.heads(critic.body.memory.lstm(features.view(2, 7, -1))[0])[..., 0]
    np.testing.assert_allclose(values, torch.cat([expected[:, :3].flatten(), expected[:, 3:6].flatten()]), atol=1e-6)
    np.testing.assert_allclose(final, expected[:, [3, 6]].T.flatten(), atol=1e-6)


def test_training_scores_padded_pieces_as_acting_scored_their_steps():
    stream = Stream(time_horizon=3, network_settings=MEMORY)
    play_two_agents(stream, 7)
    sequences = stream.collector.take().cut(2)
    batch = Batch(stream.buffer, CPU, sequences, np.arange(len(sequences))[::-1])
    distribution = stream.algorithm.actor(batch.observations, None, batch.sequence_state("actor"))
    log_probs = distribution.log_probs(batch.continuous, batch.discrete)
    torch.testing.assert_close(log_probs, batch.gather(stream.buffer.log_probs), atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize("trainer", ["ppo", "poca", "sac"])
def test_micro_batches_change_no_weight(trainer):
    spec, results = BehaviorSpec([ObservationSpec((1,))], ActionSpec(0, (3,))), []
    for micro_batch_size in (1000, 5):
        stream = Stream(
            spec, trainer_type=trainer, time_horizon=8, hyperparameters={"batch_size": 16, "buffer_size": 16}
        )
        stream.algorithm.pool.size, stream.algorithm.pool.fit = micro_batch_size, lambda row_values: None
        before = stream.algorithm.actor.logits.weight.clone()
        for step in range(17):
            stream.send(record(0, step / 9, reward=step % 3, group=1), record(1, -step / 9, group=1))
        stream.algorithm.update(stream.collector.take(), 0)
        results.append(stream.algorithm.actor.logits.weight)
        assert not torch.equal(results[-1], before)
    torch.testing.assert_close(*results, atol=1e-5, rtol=0)


def test_sac_updates_at_its_pace_and_keeps_the_newest_experience():
    hyper = {"batch_size": 4, "buffer_size": 20, "buffer_init_steps": 10, "steps_per_update": 4}
    stream = Stream(trainer_type="sac", time_horizon=5, hyperparameters=hyper, network_settings={"hidden_units": 8})
    for step in range(51):
        stream.send(record(0, step))
        if stream.collector.waiting:
            stream.algorithm.update(stream.collector.take(), step)
            stream.collector.sweep(stream.algorithm.rows_to_keep())
    assert stream.algorithm.optimizer.state["steps"] == 9  # While (50 - 10) / updates > 4, counting from 1.
    kept = stream.algorithm.rows_to_keep()
    assert stream.observed(kept) == list(range(34, 50))
    assert stream.observed(stream.buffer.next[kept]) == list(range(35, 51))


def test_images_are_packed_only_as_far_as_is_exact():
    random, column = np.random.default_rng(0), ImageColumn(ObservationSpec((3, 4, 6)), 10)
    shape = (2, 3, 4, 6)
    batches = {
        np.uint8: random.integers(256, size=shape).astype(np.float32) / np.float32(255),
        np.int16: random.integers(766, size=shape).astype(np.float32) / np.float32(765),
        np.float32: random.normal(size=shape).astype(np.float32),
    }
    for index, (dtype, images) in enumerate(batches.items()):
        column.write(np.arange(2) + 2 * index, images, 2 * index + 2)
        assert column.values.dtype == dtype
        written = np.concatenate(list(batches.values())[: index + 1])
        np.testing.assert_array_equal(column.read(np.arange(len(written)), CPU), written)
