"""`samesight export`: a checked model from a checkpoint, with no game running."""

from pathlib import Path

from samesight.errors import CheckpointError, InputError
from samesight.networks.actor import Actor
from samesight.networks.export import export_actor
from samesight.runs.checkpoint import Checkpoint
from samesight.runs.files import write_whole
from samesight.runs.folder import RunFolder
from samesight.runs.starting import open_checkpoint


def export(source: Path, output: Path, behavior: str | None = None, package_version: str | None = None) -> Checkpoint:
    """`source` is a run's folder, a behavior's folder or a checkpoint. Return the checkpoint that was used."""
    if output.suffix.lower() != ".onnx":
        raise InputError(f"Unity imports a model only if its name ends in .onnx, which {output} does not.")
    checkpoint = _find(source, behavior)
    facts = checkpoint.facts.model_copy(update={"package_version": package_version} if package_version else {})
    actor = Actor(facts.spec, facts.network_settings, squashed=facts.trainer_type == "sac")
    actor.load_state_dict(checkpoint.under("actor."))
    actor.intake.scrambled = facts.scrambled
    model = export_actor(actor, facts.model_metadata(), checkpoint.samples)
    try:
        write_whole(output, model)
    except OSError as error:
        raise InputError(f"Cannot write {output}: {error.strerror}. Name another place with -o.") from None
    return checkpoint


def _find(source: Path, behavior: str | None) -> Checkpoint:
    found = {each.facts.behavior: each for shelf in RunFolder(source).shelves() if (each := shelf.newest())}
    if not found:
        return open_checkpoint(source)
    if behavior in found or (behavior is None and len(found) == 1):
        return found[behavior or next(iter(found))]
    raise CheckpointError(f"{source} holds the behaviors {', '.join(map(repr, found))}. Choose one with --behavior.")
