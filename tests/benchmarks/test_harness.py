import argparse
import json
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest

from benchmarks import curves, growth, speed
from benchmarks.churn_player import EPISODE_STEPS, ChurnScene
from benchmarks.memory import MemoryWatch
from benchmarks.report import save_json
from benchmarks.team_player import Meet, TeamScene
from benchmarks.trainers import peer_command
from benchmarks.training import Run, RunFailed, read_reports, train
from benchmarks.workload import WORKLOADS, load_workload
from tools import player

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="only Linux reports proportional set size")
REWARD, DONE, ID, GROUP_ID, GROUP_REWARD = 7, 8, 10, 14, 15


def scene_args(game, agents):
    return argparse.Namespace(game=game, agents=agents, stacks=1, png=False)


def decoded(infos):
    return [dict(player.fields(info)) for info in infos]


def write_reports(path, *players):
    lines = [{"steps": steps, "started": at, "cpu": 1, "last_return": score} for steps, at, score in players]
    path.write_text("\n".join(map(json.dumps, lines)), encoding="utf-8")
    return path


@pytest.mark.parametrize("name", WORKLOADS)
def test_workload_names_a_player_that_exists(name):
    workload = load_workload(name)
    assert workload.player.is_file()
    assert workload.player_args[0] == "--game"


def test_changing_a_workload_leaves_the_original_and_refuses_unknown_keys():
    ball = load_workload("ball")
    changed = ball.with_settings(buffer_size=7, max_steps=9)
    assert (changed.settings["hyperparameters"]["buffer_size"], changed.max_steps) == (7, 9)
    assert ball == load_workload("ball")
    with pytest.raises(KeyError, match="bufer_size"):
        ball.with_settings(bufer_size=7)


def test_one_and_eight_players_have_the_same_steps_to_an_update():
    def steps_to_an_update(workload):
        return workload.max_steps / (workload.max_steps // workload.settings["hyperparameters"]["buffer_size"])

    one, eight = speed.workloads_of("players")
    assert (one.players, eight.players) == (1, 8)
    assert steps_to_an_update(one) == steps_to_an_update(eight)


def test_speed_counts_all_players_from_the_earliest_first_step(tmp_path):
    workload = replace(load_workload("ball").with_settings(max_steps=900), players=2)
    report = write_reports(tmp_path / "report", (600, 102.0, 1.0), (400, 100.0, 3.0))
    run = read_reports(report, workload, ended=110.0, memory=[(101.0, 5.0), (105.0, 9.0), (109.0, 7.0)])
    assert (run.steps_per_second, run.last_return, run.peak_megabytes) == (100, 2, 9)


@pytest.mark.parametrize("players", [[(900, 1.0, 0)], [(400, 1.0, 0), (400, 1.0, 0)]], ids=["lost_player", "short"])
def test_an_incomplete_run_gives_no_figure(tmp_path, players):
    workload = replace(load_workload("ball").with_settings(max_steps=900), players=2)
    with pytest.raises(RunFailed, match="of 2 players"):
        read_reports(write_reports(tmp_path / "report", *players), workload, ended=2.0, memory=[])


@linux_only
def test_a_failed_trainer_points_to_its_log(tmp_path):
    trainer = [sys.executable, "-c", "print('no good'); raise SystemExit(3)"]
    with pytest.raises(RunFailed, match=r"status 3.*trainer\.log"):
        train(trainer, load_workload("ball"), tmp_path / "run", base_port=6600)
    assert "no good" in (tmp_path / "run" / "trainer.log").read_text(encoding="utf-8")


def test_an_existing_folder_without_the_peer_is_left_alone(tmp_path):
    (tmp_path / "mine").touch()
    with pytest.raises(SystemExit, match="mlagents-learn is missing"):
        peer_command(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["mine"]


FAKE_TRAINER = """
import subprocess, sys
hold = "import sys; held = b'x' * int(sys.argv[1]); print(flush=True); sys.stdin.read()"
worker = subprocess.Popen([sys.executable, "-c", hold, "60000000"])
game = subprocess.Popen([sys.executable, "-c", hold, "120000000", "--mlagents-port", "1"])
worker.wait(), game.wait()
"""


@linux_only
def test_memory_counts_a_worker_but_not_a_player():
    with subprocess.Popen([sys.executable, "-c", FAKE_TRAINER], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as fake:
        assert fake.stdout.read(2) == b"\n\n"
        with MemoryWatch(fake.pid) as watch:
            while watch.is_alive() and not any(megabytes > 60 for _, megabytes in watch.samples):
                time.sleep(0.05)
    assert 60 < max(megabytes for _, megabytes in watch.samples) < 120


def test_table_gives_ours_over_the_peer_and_a_dash_for_a_failed_run():
    peer = {"steps_per_second": 1000, "peak_megabytes": 500, "training_return": 9, "played_return": 8}
    ours = {"steps_per_second": 4500, "peak_megabytes": 250, "training_return": 10, "played_return": 9.5}
    lines = speed.speed_table({"a": {"peer": peer, "ours": ours}, "b": {"peer": peer, "ours": {"error": "x"}}})
    assert lines.splitlines()[2:] == [
        "| a | 1,000 | 4,500 | 4.50x | 500 | 250 | 0.50x | 9.00 / 10.00 | 8.00 / 9.50 |",
        "| b | 1,000 | - | - | 500 | - | - | 9.00 / - | 8.00 / - |",
    ]


def test_memory_by_stretch_leaves_out_the_start_up(tmp_path):
    memory = [(90.0, 999.0), (101.0, 1.0), (103.0, 4.0), (103.5, 2.0), (107.0, 5.0), (109.0, 6.0)]
    run = Run(tmp_path, steps=1, started=100.0, ended=110.0, last_return=0, player_cpu_seconds=0, memory=memory)
    assert growth.stretch_peaks(run) == [1, 4, None, 5, 6]


def test_kept_curves_are_summed_up_across_seeds_until_their_workload_changes(tmp_path):
    cue = curves.curve_workload("cue")
    steps = curves.summary_steps(cue).tolist()
    for seed in (1, 2, 3):
        points = list(zip(steps, np.linspace(0, seed, curves.POINTS).tolist(), strict=True))
        save_json(curves.curve_path(tmp_path, cue, "ours", seed), {"recipe": curves.recipe(cue), "points": points})
    table = curves.curves_table(curves.kept_curves(tmp_path, 3))
    assert table.splitlines()[2:] == ["| LSTM (cue) | Samesight | 3 | 1.000 ± 0.500 | 2.000 ± 1.000 |"]
    assert curves.kept_curve(curves.curve_path(tmp_path, cue, "ours", 1), cue.with_settings(batch_size=1)) is None


def test_a_group_that_meets_ends_together_with_only_a_group_reward(monkeypatch):
    monkeypatch.setitem(player.GAMES, "meet", Meet)
    scene = TeamScene(scene_args("meet", 6), seed=0)
    assert [info[GROUP_ID] for info in decoded(scene.reset())] == [1, 1, 1, 2, 2, 2]
    scene.game.cells[:] = [[0, 0], [8, 8], [4, 4], [3, 3], [3, 3], [3, 5]]
    infos = decoded(scene.step(np.array([[0], [0], [0], [0], [0], [3]])))
    ended = [info for info in infos if DONE in info]
    assert [info[ID] for info in ended] == [3, 4, 5]
    assert [np.frombuffer(info[GROUP_REWARD], "<f4")[0] for info in ended] == pytest.approx([1.08] * 3)
    assert not any(REWARD in info for info in infos)


def test_churn_never_uses_an_id_after_its_episode():
    scene = ChurnScene(scene_args("ball", 4), seed=0)
    infos = scene.reset()
    for _ in range(3 * EPISODE_STEPS):
        infos += scene.step(np.zeros((4, 2), np.float32))
    asked, ended = set(), set()
    for info in decoded(infos):
        agent = info.get(ID, 0)
        assert agent not in ended
        (ended if DONE in info else asked).add(agent)
    assert (len(ended), len(asked)) == (12, 16)
    assert ended < asked
