from samesight.config.load import dump_options, load_options
from tests.config.samples import CLEAN

OLD_CURRICULUM = """\
Runner:
  measure: progress
  thresholds: [0.1, 0.3]
  min_lesson_length: 100
  parameters:
    wall: [0, 4, 6]
"""


def indented(text):
    return "".join(f"  {line}\n" for line in text.splitlines())


def test_a_flat_file_is_sorted_into_blocks_for_each_trainer(load):
    options = load("""
        default:
          trainer: ppo
          beta: 0.01
          gamma: 0.9
          use_recurrent: true
          memory_size: 256
          use_curiosity: false
          curiosity_strength: 0.02
          curiosity_enc_size: 32
        Seeker:
          use_curiosity: true
          self_play: {play_against_current_self_ratio: 0.25}
        Walker:
          trainer: sac
          tau: 0.5
          use_recurrent: false
        Twin: Walker
    """)
    seeker, walker, twin = options.behaviors.values()
    curiosity = seeker.reward_signals["curiosity"]
    assert (seeker.hyperparameters.beta, seeker.network_settings.memory.memory_size) == (0.01, 256)
    assert (curiosity.strength, curiosity.gamma, curiosity.network_settings.hidden_units) == (0.02, 0.9, 32)
    assert seeker.self_play.play_against_latest_model_ratio == 0.25
    assert (walker.hyperparameters.tau, walker.network_settings.memory, twin) == (0.5, None, walker)
    assert options.settings_for("Unlisted").reward_signals["extrinsic"].gamma == 0.9
    assert load(dump_options(options)) == options


def test_flat_signals_replace_the_default_ones_as_they_did_then(load, caplog):
    options = load("default: {trainer: ppo}\nB: {reward_signals: {gail: {demo_path: x.demo}}}\n")
    assert list(options.behaviors["B"].reward_signals) == ["gail"]
    assert "remove default_settings" in caplog.text


def test_flat_keys_under_behaviors_are_converted(load):
    keys = "trainer: ppo, batch_size: 1e3, learning_rate: 1e-4, hidden_units: 64, summary_freq: 1e4"
    assert load(f"behaviors:\n  Runner: {{{keys}}}") == load(CLEAN)


def test_an_error_in_a_flat_file_has_its_line(refusal):
    assert "line 3" in refusal("default:\n  trainer: ppo\n  batch_size: many\n")
    assert "'offline_bc'" in refusal("default:\n  trainer: offline_bc\n")


def test_a_half_converted_file_is_refused_with_the_right_block(refusal):
    assert "belongs under network_settings" in refusal(CLEAN + "    hidden_units: 8\n")


def test_a_curriculum_file_alone_says_where_it_goes_and_works_there(load, refusal):
    assert "indented under `curriculum:`" in refusal(OLD_CURRICULUM)
    lessons = load(CLEAN + "curriculum:\n" + indented(OLD_CURRICULUM)).environment_parameters["wall"].curriculum
    assert [lesson.value.sampler_parameters.value for lesson in lessons] == [0, 4, 6]
    assert [lesson.completion_criteria and lesson.completion_criteria.threshold for lesson in lessons] == [
        0.1,
        0.3,
        None,
    ]
    assert lessons[1].completion_criteria.behavior == "Runner" and lessons[1].completion_criteria.measure == "progress"


def test_a_curriculum_inside_a_behavior_is_converted(load):
    inside = indented(indented(OLD_CURRICULUM.replace("Runner", "curriculum")))
    assert load(CLEAN + inside) == load(CLEAN + "curriculum:\n" + indented(OLD_CURRICULUM))


def test_a_sampler_file_alone_says_where_it_goes_and_works_there(load, refusal):
    old = "resampling-interval: 5000\nmass: {sampler-type: uniform, min_value: 0.5, max_value: 10}\n"
    assert "indented under `parameter_randomization:`" in refusal(old)
    [lesson] = load(CLEAN + "parameter_randomization:\n" + indented(old)).environment_parameters["mass"].curriculum
    assert (lesson.value.sampler_type, lesson.value.sampler_parameters.max_value) == ("uniform", 10)


def test_dumps_of_old_releases_are_read(load, caplog):
    options = load(
        CLEAN + "    framework: tensorflow\n    curriculum: null\n"
        'parameter_randomization: null\ncurriculum: null\ncheckpoint_settings: {lesson: 0, run_id: "\\u5B66"}\n'
        "environment_parameters:\n  mass:\n    curriculum:\n    - {name: mass, value: {seed: 7, mean: 2, st_dev: 1}}\n"
    )
    assert options.behaviors == load(CLEAN).behaviors and options.checkpoint_settings.run_id == "学"
    assert options.environment_parameters["mass"].curriculum[0].value.sampler_type == "gaussian"
    assert "line 12: framework" in caplog.text


def test_a_real_results_folders_configuration_is_read(shared):
    options = load_options(shared / "unity/community/maze-explorer/results/VectorCL/configuration.yaml")
    assert options.behaviors["MazeAgent"].max_steps == 1_200_000
    assert options.environment_parameters["MazeSize"].curriculum[1].value.sampler_parameters.value == 11
