"""`samesight.train`: one run, from its options to its models."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from samesight._version import __version__
from samesight.config.load import Config, load_options
from samesight.config.schema import RunOptions
from samesight.console import printing
from samesight.envs.launch import open_pool
from samesight.envs.pool import PoolOptions
from samesight.errors import ExportError, InputError
from samesight.protocol.demo import demo_files, read_demo
from samesight.runs.assembly import demo_paths
from samesight.runs.closing import save_all, tell_outcome
from samesight.runs.device import asked_device
from samesight.runs.folder import RunFolder, claim
from samesight.runs.loop import Run
from samesight.runs.starting import Starts
from samesight.runs.stopping import stop_requests

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainResult:
    """Each mapping is by behavior name."""

    folder: Path
    models: dict[str, Path]
    steps: dict[str, int]
    mean_returns: dict[str, float]
    """Over the last 100 episodes, group reward included."""
    interrupted: bool
    """The run was stopped before `max_steps`."""


def train(
    config: Config = None, *, on_stats: Callable[[str, int, dict[str, float]], object] | None = None, **flags: Any
) -> TrainResult:
    """Do what `samesight train` does.

    `config` is a YAML file's path or a mapping of the same shape. `flags` are the command's, with underscores:
    `env`, `env_args`, `run_id`, `resume` and so on. `on_stats(behavior, step, figures)` is called at each summary,
    with the figures by TensorBoard tag. Whatever ends the run, it is saved first.
    """
    with ExitStack() as stack:
        if not logging.getLogger("samesight").hasHandlers():
            stack.enter_context(printing())
        options = load_options(config, flags).with_seed()
        if options.debug:
            stack.callback(logging.getLogger("samesight").setLevel, logging.getLogger("samesight").level)
            logging.getLogger("samesight").setLevel(logging.DEBUG)
        log.info("Samesight %s with torch %s. Seed %d.", __version__, torch.__version__, options.env_settings.seed)
        # Everything that can be checked without the game is, before a folder is moved or a player started.
        device = asked_device(options.torch_settings.device)
        _check_recordings(options)
        halt = stack.enter_context(stop_requests())
        stack.enter_context(_own_torch_state())
        folder = stack.enter_context(claim(options.checkpoint_settings))
        starts = Starts(options, folder)
        pool = stack.enter_context(closing(open_pool(_pool_options(options, folder))))
        run = Run(options, folder, pool, starts, device, halt, on_stats)
        _begin(run)
        try:
            run.play()
        finally:
            stopped = halt.is_set()
            if stopped:
                log.info("Stopping. The run is being saved; --resume continues it.")
            halt.set()
            failed = save_all(run, pool)
            pool.close()
            tell_outcome(run, failed)
    if failed:
        raise ExportError(
            f"No final model was written for {', '.join(map(repr, failed))}; the warnings above say why. Once that is "
            f"mended, `samesight export {folder.path} -o Model.onnx` makes one from the newest checkpoint."
        )
    returns = {name: trainer.stats.recent_returns().sum(1) for name, trainer in run.trainers.items()}
    return TrainResult(
        folder=folder.path,
        models={name: keeper.model_path for name, keeper in run.keepers.items()},
        steps={name: trainer.step for name, trainer in run.trainers.items()},
        mean_returns={name: float(values.mean()) for name, values in returns.items() if len(values)},
        interrupted=stopped,
    )


def _check_recordings(options: RunOptions) -> None:
    every_behavior = filter(None, [*options.behaviors.values(), options.default_settings])
    for path in {path for settings in every_behavior for path in demo_paths(settings)}:
        for file in demo_files(path):
            read_demo(file, warn=False)


def _begin(run: Run) -> None:
    if run.options.checkpoint_settings.inference:
        log.warning(
            "--inference runs the policy in Python, on what the game sends to a trainer. Only Unity can show what "
            "Unity feeds a model: set the agent to Inference Only for that, or use `samesight check`."
        )
        return
    try:
        run.folder.write_options(run.options)
        run.folder.write_status(run.lessons)
    except OSError as error:
        raise InputError(f"Cannot write to {run.folder.path}: {error.strerror}. Free some disk space.") from None


def _pool_options(options: RunOptions, folder: RunFolder) -> PoolOptions:
    env, engine = options.env_settings, options.engine_settings
    same = {"num_envs", "num_areas", "seed", "listen", "timeout_wait", "image_order"}
    same |= {"max_lifetime_restarts", "restarts_rate_limit_n", "restarts_rate_limit_period_s"}
    same |= {"ray_address", "ray_cpus", "ray_gpus"}
    return PoolOptions(
        env=env.env_path,
        env_args=env.env_args or (),
        base_port=env.base_port if env.env_path else env.editor_port,
        recycle_minutes=(env.recycle_after or 0) / 60,
        no_graphics=engine.no_graphics,
        no_graphics_monitor=engine.no_graphics_monitor,
        log_folder=folder.logs / "inference" if options.checkpoint_settings.inference else folder.logs,
        **env.model_dump(include=same),
    )


@contextmanager
def _own_torch_state() -> Iterator[None]:
    """Leave the caller's random generator, thread count and gradient mode as they were."""
    threads = torch.get_num_threads()
    try:
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            yield
    finally:
        torch.set_num_threads(threads)
