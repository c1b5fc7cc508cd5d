"""Complete the settings of a behavior under `trainer_type: auto`, and tell the user what was chosen."""

import logging

from samesight.algorithms.auto.choices import check_resumable, choose_settings, earlier_choices, unused_keys
from samesight.config.schema import RunOptions, TrainerSettings
from samesight.errors import ConfigError
from samesight.mlagents_import.trial import BehaviorHandle
from samesight.results.checkpoint import CheckpointMetadata
from samesight.specs import Steps
from samesight.training.auto.game_probe import probe_game

logger = logging.getLogger(__name__)


def complete_settings(
    given: TrainerSettings,
    options: RunOptions,
    game: BehaviorHandle,
    first: Steps,
    source: tuple[CheckpointMetadata, bool] | None,
) -> TrainerSettings:
    """`source` is the checkpoint that the behavior starts from, and whether it is resumed."""
    name, (metadata, resumed) = game.behavior, source or (None, False)
    _check_lessons(name, given, options)
    if metadata and metadata.chosen_settings and (resumed or options.checkpoint_settings.inference):
        settings, reasons = earlier_choices(given, metadata.chosen_settings), ["the same settings as before"]
        if not options.checkpoint_settings.inference:
            check_resumable(settings, game.pool.specs[game.qualified_name], has_lessons(options))
    else:
        profile = probe_game(game, first, options.env_settings.num_envs, has_lessons(options))
        settings, reasons = choose_settings(given, profile, metadata.network_settings if metadata else None)
    for reason in reasons:
        logger.info("%s: auto chose %s.", name, reason)
    network, limit = settings.network_settings, settings.step_limit
    logger.info(
        "%s: %d layers of %d units, in batches of %d. configuration.yaml has every choice. A key that you set wins.",
        name,
        network.num_layers,
        network.hidden_units,
        settings.hyperparameters.batch_size,
    )
    if unused := unused_keys(settings):
        logger.warning("%s: the chosen algorithm has no %s, so that is ignored.", name, " or ".join(unused))
    if limit is None and not options.checkpoint_settings.inference:
        end = (
            "you press Ctrl+C, since self-play's return shows no progress"
            if settings.self_play
            else "the return stops rising"
        )
        logger.info("%s: there is no max_steps, so training continues until %s.", name, end)
    options.behaviors[name] = settings
    return settings


def has_lessons(options: RunOptions) -> bool:
    return any(len(parameter.curriculum) > 1 for parameter in options.environment_parameters.values())


def _check_lessons(name: str, settings: TrainerSettings, options: RunOptions) -> None:
    for parameter, each in options.environment_parameters.items():
        for criteria in filter(None, (lesson.completion_criteria for lesson in each.curriculum[:-1])):
            if criteria.behavior == name and criteria.measure == "progress" and settings.step_limit is None:
                raise ConfigError(
                    f"A lesson of '{parameter}' waits for a share of max_steps, and '{name}' has none. Set max_steps, "
                    "or use `measure: reward`."
                )
