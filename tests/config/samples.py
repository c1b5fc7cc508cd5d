from pathlib import Path

TYPED = Path(__file__).with_name("typed")
CLEAN = (TYPED / "clean.yaml").read_text(encoding="utf-8")

FULL = """\
default_settings:
  max_steps: 80000
  hyperparameters:
    batch_size: 256
behaviors:
  Runner:
    trainer_type: ppo
    hyperparameters:
      learning_rate: 0.00001
    network_settings:
      normalize: true
      memory:
        memory_size: 32
    reward_signals:
      gail:
        strength: 0.25
        demo_path: Demos/run.demo
    self_play:
      save_steps: 3000
  Chaser:
    trainer_type: sac
    behavioral_cloning:
      demo_path: Demos/chase.demo
environment_parameters:
  gravity: -9.5
  wall:
    curriculum:
      - name: Low
        completion_criteria:
          behavior: Runner
          measure: progress
          threshold: 0.25
        value: 1.5
      - name: High
        value:
          sampler_type: multirangeuniform
          sampler_parameters:
            intervals: [[2, 3], [5, 8]]
env_settings:
  env_args: [--level, "07"]
checkpoint_settings:
  run_id: first
"""


def behavior(keys):
    """A config with one behavior, `B`, on line 2, in YAML's one-line form."""
    return f"behaviors:\n  B: {{{keys}}}\n"
