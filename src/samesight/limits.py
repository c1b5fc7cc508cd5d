"""Bounds on outside input, far above real use. `docs/troubleshooting.md` has them in a table."""

MIB = 1 << 20

MESSAGE_BYTES = 1024 * MIB
REPLY_BYTES = 4 * MIB  # Unity's own limit on what it receives.
OBSERVATION_VALUES = 64 * MIB  # One sensor of one agent, decoded.
STEP_VALUES = 1024 * MIB  # All sensors of all agents in one message, decoded.
PNGS_PER_OBSERVATION = 1024
SENSORS = 1024  # Of one agent.
ACTION_VALUES = MIB  # Continuous actions and discrete choices of one agent.
CONFIG_BYTES = 4 * MIB
CONFIG_DEPTH = 32
CONFIG_VALUES = 200_000  # After aliases are expanded.
RECORDING_BYTES = 4096 * MIB
RECORDING_RECORDS = 5_000_000
RECORDING_VALUES = 256 * MIB  # Of all its actions, and of all its masks.
MODEL_BYTES = 2047 * MIB  # What a protobuf file can hold.
IDLE_STEPS = 100_000  # Steps of a Python game in which no agent asks for a decision.
PLAY_EPISODE_STEPS = 100_000  # `play` stops waiting for an episode that never ends.
PLAY_ROLE_STEPS = 200  # How long `play` waits for a behavior that the model fits to appear.
STATUS_BYTES = 64 * MIB  # training_status.json, as `inspect` reads it.
