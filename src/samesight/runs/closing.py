"""The end of a run, however it came: save everything, and tell the user what they have."""

import logging
from contextlib import suppress

from samesight.envs.pool import Pool
from samesight.errors import SamesightError
from samesight.playback.picture import save_picture
from samesight.runs.files import file_name
from samesight.runs.loop import Run

log = logging.getLogger(__name__)


def save_all(run: Run, pool: Pool) -> list[str]:
    """Return the behaviors whose model could not be written."""
    failed = []
    for name, keeper in run.keepers.items():
        trainer = run.trainers[name]
        with suppress(SamesightError):
            trainer.wait_for_update()
        if not keeper.save():
            failed.append(name)
        with suppress(OSError):
            picture = run.folder.logs / f"{file_name(name)}-sight.png"
            if save_picture(picture, trainer.learner.actor.spec, trainer.samples(), pool.readings(name)):
                log.info("A picture of what '%s' sees is at %s", name, picture)
    for trainer in run.trainers.values():
        trainer.close()
    run.timing.lap("saving")
    if run.keepers:
        with suppress(OSError):
            run.folder.write_log("timers.json", run.timing.tree())
    return failed


def tell_outcome(run: Run, failed: list[str]) -> None:
    trainers, env = run.trainers.values(), run.options.env_settings.env_path
    if steps := sum(trainer.step - trainer.first_step for trainer in trainers):
        on_gpu = any(trainer.learner.device.type != "cpu" for trainer in trainers)
        log.info("%s", run.timing.report(steps, launched=env is not None, on_gpu=on_gpu))
    saved = {name: keeper for name, keeper in run.keepers.items() if name not in failed}
    for name, keeper in saved.items():
        best = keeper.shelf.best()
        if best is not None and (facts := keeper.shelf.entries[best]).step != run.trainers[name].step:
            score = (facts.mean_return or 0) + facts.mean_group_return
            log.info(
                "'%s' did best at step %d, with a mean return of %.3f: %s",
                name,
                facts.step,
                score,
                best.with_suffix(".onnx"),
            )
        log.info("The model of '%s' is at %s", name, keeper.model_path)
    if saved:
        log.info(
            "To use it in Unity, copy the file into your project's Assets folder, and drag it onto Model in the "
            "agent's Behavior Parameters."
        )
