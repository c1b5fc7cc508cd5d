import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from samesight import limits
from samesight.errors import RecordingError
from samesight.protocol import messages_pb2 as pb
from samesight.protocol.demo import demo_files, read_demo
from samesight.protocol.demo_writer import DemoWriter
from samesight.specs import ActionSpec, BehaviorSpec, ObservationSpec
from tests.observations.sensor_kinds import tower
from tests.protocol.damage import damaged
from tests.protocol.requests import NAME, floats, pngs, record

ACTIONS = ActionSpec(1, (9,))
PIXELS = np.arange(18, dtype=np.uint8).reshape(3, 2, 3)


def write(path, *, close=True, actions=ACTIONS, name=None):
    """Two episodes of three records. Observation n is answered with action n + 1."""
    writer = DemoWriter(path, NAME, actions, name)
    for n in range(6):
        info = record(floats([n, -n], "Speed"), pngs([PIXELS + n], PIXELS.shape), reward=n, done=n == 2, id=5)
        writer.write(info, *(([n], [n]) if n % 3 else ()))
    unfinished = path.read_bytes()
    writer.close()
    if not close:
        path.write_bytes(unfinished)
    return path


def test_a_recording_pairs_each_observation_with_the_action_taken_after_it(tmp_path, caplog):
    demo = read_demo(write(tmp_path / "new" / "My run #1.demo"))
    assert (demo.name, demo.behavior, demo.complete, caplog.messages) == ("My run 1", NAME, True, [])
    assert demo.actions.continuous.tolist() == demo.actions.discrete.tolist() == [[1], [2], [0], [4], [5], [0]]
    assert demo.has_action.tolist() == [True, True, False] * 2
    assert demo.rewards.tolist() == list(range(6))


def test_observations_are_a_sequence_of_float32(tmp_path):
    speed, images = read_demo(write(tmp_path / "a.demo")).observations
    assert [row.tolist() for row in speed] == [[n, -n] for n in range(6)]
    np.testing.assert_array_equal(images[-1], (PIXELS + 5) / np.float32(255), strict=True)
    np.testing.assert_array_equal(images.compact(np.array([4, 1])), np.stack([PIXELS + 4, PIXELS + 1]), strict=True)
    assert (len(images), images[1:3].shape, images[:0].shape) == (6, (2, 3, 2, 3), (0, 3, 2, 3))


@pytest.mark.parametrize(("close", "cause"), [(True, "is cut off: it declares 6"), (False, "was never closed")])
def test_a_file_cut_anywhere_keeps_its_whole_records(tmp_path, caplog, close, cause):
    data, path = write(tmp_path / "a.demo", close=close).read_bytes(), tmp_path / "cut.demo"
    counts = []
    for size in [*range(0, len(data), 3), len(data)]:
        path.write_bytes(data[:size])
        try:
            demo = read_demo(path)
        except RecordingError as error:
            assert "cut.demo" in str(error)
            counts.append(0)
        else:
            assert demo.observations[0][:][:, 0].tolist() == list(range(len(demo)))
            assert not demo.has_action[-1]
            counts.append(len(demo))
    assert counts == sorted(counts)
    assert set(counts) == set(range(7))
    assert cause in caplog.text


def test_zeros_left_by_a_crash_end_a_file_that_was_never_closed(tmp_path):
    path = write(tmp_path / "a.demo", close=False)
    path.write_bytes(path.read_bytes() + bytes(4096))
    assert len(read_demo(path)) == 6


def test_a_header_that_unity_let_overflow_is_recovered(tmp_path):
    path = write(tmp_path / "a.demo")
    counts = {"number_steps": 20000, "number_episodes": 20000, "mean_reward": 1}
    meta = pb.DemonstrationMetaProto(api_version=1, demonstration_name="x" * 16, **counts).SerializeToString()
    assert len(meta) == 33
    path.write_bytes(b"\x21" + meta + write(path, close=False).read_bytes()[34:])
    demo = read_demo(path)
    assert (demo.behavior, demo.spec.action_spec, len(demo)) == (NAME, ACTIONS, 6)


def test_our_header_never_overflows(tmp_path):
    with DemoWriter(tmp_path / "a.demo", NAME, ActionSpec(), "x" * 30) as writer:
        for _ in range(2**14):
            writer.write(record(done=True, reward=1))
    assert writer.path.read_bytes()[0] == 32
    assert len(read_demo(writer.path)) == 2**14


def test_a_disabled_agent_has_no_outcome_for_its_last_decision(tmp_path):
    with DemoWriter(tmp_path / "a.demo", NAME, ACTIONS) as writer:
        for agent in (1, 1, 2, 2):
            writer.write(record(floats([0]), id=agent))
    assert read_demo(writer.path).has_action.tolist() == [True, False, True, False]


def test_actions_of_actuator_components_are_kept_though_the_header_omits_them(tmp_path):
    with DemoWriter(tmp_path / "a.demo", NAME, ActionSpec(1)) as writer:
        for n in range(3):
            writer.write(record(floats([n])), [n, n], [n, 1])
    demo = read_demo(writer.path)
    assert demo.actions.discrete.tolist() == [[1, 1], [2, 1], [0, 0]]
    demo.check_fits(BehaviorSpec([ObservationSpec((1,))], ActionSpec(2, (5, 2))))
    with pytest.raises(RecordingError, match="discrete branches"):
        demo.check_fits(BehaviorSpec([ObservationSpec((1,))], ActionSpec(2, (2, 2))))


def test_every_difference_from_a_behavior_is_listed(tmp_path):
    demo = read_demo(write(tmp_path / "old.demo"))
    demo.check_fits(demo.spec)
    live = BehaviorSpec([ObservationSpec((42,), name="Speed"), demo.spec.observation_specs[1]], ActionSpec(2, (10,)))
    with pytest.raises(RecordingError, match=r"old\.demo.*'Speed'.* \(2,\) .* \(42,\) .*1 continuous.*\[9\].*\[10\]"):
        demo.check_fits(live)


@pytest.mark.parametrize("order", ["chw", "hwc"])
def test_the_pictures_settle_the_order_and_a_flag_beats_them(tmp_path, caplog, order):
    frames = tower(np.random.default_rng(0), (20, 36, 1)).astype(np.float32)
    with DemoWriter(tmp_path / "a.demo", NAME, ACTIONS) as writer:
        for frame in frames:
            writer.write(record(floats(frame if order == "chw" else frame.transpose(1, 2, 0), shape=frame.shape)))
    np.testing.assert_array_equal(read_demo(writer.path, package_version="3.0.0").observations[0][:], frames)
    assert caplog.messages == []
    assert read_demo(writer.path, image_order=["Eyes=chw", "Typo=hwc"]).readings[0].order == "chw"
    assert "no sensor 'Typo'" in caplog.text


def test_a_bad_value_is_named_by_file_sensor_and_record(tmp_path):
    with DemoWriter(tmp_path / "a.demo", NAME, ACTIONS) as writer:
        for value in (0, 1, np.nan):
            writer.write(record(floats([0, value])))
    (sensor,) = read_demo(writer.path).observations
    with pytest.raises(RecordingError, match=r"a\.demo.*'Eyes'.*index \[1\] is NaN for record 2"):
        sensor[1:]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty or cut off"),
        (bytes(500), "not a recording"),
        (b"behaviors:\n  Bot:\n    trainer_type: ppo\n", "not a recording"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "git lfs pull"),
        (b"\x02\x08\x07".ljust(500, b"\0"), "format version 7"),
    ],
)
def test_a_foreign_file_is_refused_with_its_cause(tmp_path, content, cause):
    (tmp_path / "x.demo").write_bytes(content)
    with pytest.raises(RecordingError, match=rf"x\.demo.*{cause}"):
        read_demo(tmp_path / "x.demo")


@pytest.mark.parametrize("limit", ["RECORDING_BYTES", "RECORDING_RECORDS", "RECORDING_VALUES", "MESSAGE_BYTES"])
def test_a_recording_past_a_limit_is_refused(tmp_path, monkeypatch, limit):
    path = write(tmp_path / "a.demo")
    monkeypatch.setattr(limits, limit, 5)
    with pytest.raises(RecordingError, match="the limit of 5 "):
        read_demo(path)


def test_paths_that_cannot_be_used_are_explained(tmp_path):
    for use, path, cause in [
        (demo_files, tmp_path, "holds no .demo file"),
        (demo_files, tmp_path / "gone", "Check the path"),
        (read_demo, tmp_path / "gone.demo", "Check the path"),
        (read_demo, tmp_path, "not a file"),
        (write, tmp_path, "Cannot write recording"),
    ]:
        with pytest.raises(RecordingError, match=cause):
            use(path)


def test_a_folder_gives_the_recordings_directly_inside_it(tmp_path):
    files = [write(tmp_path / name) for name in ("a.demo", "b.DEMO", "a.demo.meta", "deeper/c.demo")]
    assert demo_files(tmp_path) == files[:2]
    assert demo_files(files[0]) == files[:1]


@pytest.mark.parametrize("close", [True, False])
def test_any_damage_gives_a_consistent_recording_or_our_error(tmp_path, close):
    path = write(tmp_path / "a.demo", close=close)

    @settings(max_examples=400)
    @given(damaged(path.read_bytes()) | st.binary(min_size=34, max_size=60))
    def check(data):
        path.write_bytes(data)
        try:
            demo = read_demo(path, warn=False)
            batches = [sensor[:] for sensor in demo.observations]
        except RecordingError:
            return
        for batch, sensor in zip(batches, demo.spec.observation_specs, strict=True):
            assert batch.shape == (len(demo), *sensor.shape)
            assert np.isfinite(batch).all()
        size, branches = demo.spec.action_spec
        assert demo.actions.continuous.shape == (len(demo), size)
        chosen = demo.actions.discrete[demo.has_action]
        assert ((chosen >= 0) & (chosen < branches)).all()

    check()
