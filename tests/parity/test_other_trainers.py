"""Models whose files say nothing of their training, on the stand-in player's tower game."""

import json
import shlex

import numpy as np
import pytest

from samesight import check, repair
from samesight.cli.main import main
from samesight.parity.trial import clearly_better
from tests.model.policies import linear_policy, saved, tower_policy
from tests.parity.recordings import finding, record_in_player
from tests.support import PLAYER, free_port, played_return

SHAPE = ["--shape", "3", "20", "30"]
BUILDS = {
    "faulty": SHAPE,
    "fixed": [*SHAPE, "--package", "4.1.0", "--floats", "chw"],
    "patched": [*SHAPE, "--floats", "chw"],
    "png": [*SHAPE, "--png"],
    "old": [*SHAPE, "--package", "2.0.1"],
}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a folder")
    paths = {kind: saved(tower_policy(learned_on=kind), folder / f"{kind}.onnx") for kind in ("true", "scrambled")}
    return paths | {f"{kind} repaired": repair(path, folder / f"{kind}-repaired.onnx") for kind, path in paths.items()}


def on_build(model, arguments, **options):
    return check(model, env=PLAYER, env_args=arguments, base_port=free_port(), **options)


def test_a_model_alone_cannot_be_decided_and_the_report_says_what_would_settle_it(models, capsys):
    assert main(["check", str(models["scrambled"])]) == 3

    output = " ".join(capsys.readouterr().out.split())
    for words in (
        "obs_0",
        "--trained-with",
        "--env",
        "Demonstration Recorder",
        "Inference Only",
        "Deterministic Inference",
    ):
        assert words in output


@pytest.mark.parametrize(
    ("package", "unrepaired", "repaired"),
    [("2.3.0-exp.3", 0, 1), ("3.0.0-exp.1", 1, 0), ("3.0.0", 1, 0), ("4.0.0", 1, 0), ("4.0.1", 0, 1), ("4.1.0", 0, 1)],
)
def test_the_package_of_training_decides(package, unrepaired, repaired, models):
    assert check(models["scrambled"], trained_with=package).exit_status == unrepaired
    assert check(models["scrambled repaired"], trained_with=package).exit_status == repaired


def test_the_printed_command_fixes_the_model_and_it_then_passes(models, capsys):
    assert main(["check", str(models["scrambled"]), "--trained-with", "3.0.0", "--json"]) == 1
    report = json.loads(capsys.readouterr().out)
    (fault,) = (each for each in report["findings"] if each["status"] == "fault")
    words = [word.strip("'\"") for word in shlex.split(fault["command"], posix=False)]

    assert (report["format_version"], report["verdict"], fault["input"]) == (1, "fault", "obs_0")
    assert main(words[1:]) == 0
    assert played_return(words[-1], *SHAPE) > 0.9
    assert main(["check", words[-1], "--trained-with", "3.0.0"]) == 0


@pytest.mark.parametrize("build", ["faulty", "fixed", "png", "old"])
def test_a_recording_from_any_package_gives_no_wrong_verdict(build, models, tmp_path):
    for kind, wrong in [("scrambled", "pass"), ("true", "fault")]:
        demo = record_in_player(models[kind], tmp_path / "play.demo", *BUILDS[build])

        assert check(models[kind], demo).verdict != wrong


def test_a_png_recording_clears_a_model_from_a_faulty_package(models, tmp_path):
    demo = record_in_player(models["true"], tmp_path / "play.demo", *BUILDS["png"])

    assert check(models["true"], demo, trained_with="3.0.0").verdict == "pass"


@pytest.mark.parametrize("build", ["faulty", "fixed"])
def test_a_recording_from_after_an_upgrade_does_not_hide_the_fault(build, models, tmp_path):
    demo = record_in_player(models["scrambled"], tmp_path / "play.demo", *BUILDS[build])

    assert check(models["scrambled"], demo, trained_with="3.0.0").verdict == "fault"
    assert check(models["scrambled repaired"], demo, trained_with="3.0.0").verdict == "pass"


@pytest.mark.parametrize(
    ("kind", "build", "verdict"),
    [
        ("scrambled", "faulty", "fault"),
        ("scrambled", "fixed", "fault"),
        ("scrambled", "png", "fault"),
        ("scrambled repaired", "faulty", "pass"),
        ("true", "faulty", "pass"),
        ("true", "patched", "pass"),
        ("true repaired", "fixed", "fault"),
    ],
)
def test_playing_on_a_build_finds_what_the_model_learned_on(kind, build, verdict, models):
    report = on_build(models[kind], BUILDS[build])

    assert report.verdict == verdict
    assert any(each.command for each in report.findings) == (kind == "scrambled")


def test_playing_overrules_the_package_of_training(models):
    assert on_build(models["true"], BUILDS["faulty"], trained_with="3.0.0").verdict == "pass"


def test_a_model_that_has_learned_nothing_gets_no_verdict_from_playing(tmp_path):
    model = saved(linear_policy([(3, 20, 30)]), tmp_path / "m.onnx")

    assert on_build(model, BUILDS["faulty"], episodes=40).verdict == "unknown"


@pytest.mark.parametrize(("floats", "learned_on", "verdict"), [("hwc", "scrambled", "fault"), ("chw", "true", "pass")])
def test_a_build_whose_pictures_are_too_small_needs_a_recording_too(floats, learned_on, verdict, tmp_path):
    """Both models play best on the floats as sent. Only the recording shows whether that is true order."""
    model, arguments = (
        saved(tower_policy((3, 5, 5), learned_on), tmp_path / "m.onnx"),
        ["--shape", "3", "5", "5", "--floats", floats],
    )
    demo = record_in_player(model, tmp_path / "play.demo", *arguments)

    assert on_build(model, arguments).verdict == "unknown"
    assert on_build(model, arguments, demo=demo).verdict == verdict


def test_a_game_with_other_sensors_is_a_fault_of_fit(models):
    found = finding("fit", models["true"], env="game:ball")

    assert found.status == "fault" and "3x20x30" in found.evidence[0]


def test_equal_returns_are_almost_never_called_different():
    rng = np.random.default_rng(0)
    draws = [
        lambda: rng.normal(size=20),
        lambda: 1.0 * (rng.random(20) < 0.1),
        lambda: rng.pareto(1, 20),
        lambda: np.ones(20),
    ]

    assert sum(clearly_better(draw().tolist(), draw().tolist()) for draw in draws for _ in range(250)) <= 2
    assert clearly_better(rng.normal(2, 1, 20).tolist(), rng.normal(0, 1, 20).tolist())
    assert not clearly_better([1.0, 1.0], [0.0, 0.0])


@pytest.mark.parametrize("version", ["2022.3.10f1", "6000.0.23", "6.1", "1.1.0", "1.0.0", "0.28.1", "22", "3.0.0,gif"])
def test_the_version_of_the_editor_or_of_python_mlagents_is_refused_and_does_not_pass(version, models, capsys):
    assert main(["check", str(models["scrambled"]), "--trained-with", version]) == 2
    assert "com.unity.ml-agents" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("told", "status"),
    [("3.0.0,png", 0), ("png", 0), ("3.0.0,png,obs_0=floats", 1), ("3.0.0,obs_7=png", 2), ("1.1.0-preview", 0)],
)
def test_the_compression_of_training_can_be_told_as_in_train_and_export(told, status, models):
    assert main(["check", str(models["true"]), "--trained-with", told]) == status


def test_a_moment_of_png_recording_clears_neither_a_scrambled_nor_a_wrongly_repaired_model(models, tmp_path):
    demo = tmp_path / "play.demo"
    played_return(models["true"], *BUILDS["png"], "--episodes", 1, "--record", demo)

    assert check(models["scrambled"], demo).verdict == "unknown"
    assert check(models["true repaired"], demo, trained_with="3.0.0").verdict == "unknown"


def test_a_chance_hint_in_a_moment_of_recording_does_not_clear_a_wrongly_repaired_model(models, tmp_path, monkeypatch):
    demo = tmp_path / "play.demo"
    played_return(models["true"], *BUILDS["png"], "--episodes", 1, "--record", demo)
    monkeypatch.setattr("samesight.parity.channel_order._hint", lambda *_: 1)  # Sampled actions rarely give it.

    assert check(models["true repaired"], demo, trained_with="3.0.0").verdict == "unknown"


def test_the_printed_commands_for_two_inputs_end_in_one_file_with_both_fixes(tmp_path):
    model = saved(linear_policy([(3, 4, 5), (2, 6, 4)]), tmp_path / "m.onnx")

    for fault in (each for each in check(model, trained_with="3.0.0").findings if each.command):
        words = [word.strip("'\"") for word in shlex.split(fault.command, posix=False)]
        assert main(words[1:]) == 0

    assert check(words[-1], trained_with="3.0.0").verdict == "pass"
