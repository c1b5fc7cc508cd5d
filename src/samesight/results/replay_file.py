"""The saved replay buffer of an off-policy algorithm."""

import logging
from pathlib import Path

from samesight.algorithms.auto.off_policy import REFILL_STEPS
from samesight.algorithms.base import Algorithm
from samesight.errors import CheckpointError
from samesight.results.checkpoint import read_arrays, write_arrays

logger = logging.getLogger(__name__)

FILE_NAME = "last_replay_buffer.replay"


def save_replay(algorithm: Algorithm, folder: Path) -> None:
    """Does nothing for an algorithm that saves no experience."""
    if (arrays := algorithm.replay_arrays()) is not None:
        write_arrays(folder / FILE_NAME, arrays, "{}")


def load_replay(algorithm: Algorithm, folder: Path) -> None:
    """A run can go on without its buffer, so a file that cannot be read is only a warning."""
    if algorithm.on_policy:
        return
    steps = f"up to {REFILL_STEPS:,} steps" if algorithm.settings.is_auto else "buffer_init_steps"
    path, refill = folder / FILE_NAME, f"It fills up again for {steps} before learning goes on."
    if not path.exists():
        logger.info("The replay buffer was not saved (see save_replay_buffer). %s", refill)
        return
    try:
        arrays, _ = read_arrays(path)
    except CheckpointError as error:
        logger.warning("%s %s", error, refill)
        return
    algorithm.load_replay_arrays(arrays)
    logger.info("Restored %d steps of the replay buffer from %s.", len(arrays["rows"]), path)
