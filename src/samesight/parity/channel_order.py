"""Was this input trained on the channel order that Unity feeds it?

Unity always feeds true order, so the only question is what training saw. It is counted in scramblings of the true
image: 1 where channels-last floats were read as channels-first, -1 for the opposite mistake, and 0 for none.
How a build sends its floats today is another question, which bears on this one only where the code below says so.
"""

from dataclasses import dataclass, replace

from samesight.model import fixes
from samesight.model.commands import command_line
from samesight.observations.image_format import ImageFormat
from samesight.observations.order import ORDER_WORDS, parse_version
from samesight.parity.evidence import Evidence, is_fixed
from samesight.parity.findings import Finding

CAUSE = fixes.CHANNEL_ORDER.name
_FIRST_TORCH_OF_MLAGENTS_1 = (1, 13, 0)
_MIN_PICTURES = 16  # Fewer cannot show that a network prefers the other order.


@dataclass(frozen=True)
class _Answer:
    trained_on: int | None
    evidence: tuple[str, ...]
    advice: tuple[str, ...] = ()

    def undecided(self, evidence: str, *advice: str) -> "_Answer":
        return _Answer(None, (*self.evidence, evidence), advice)


def check_channel_order(case: Evidence, name: str) -> Finding:
    made = case.fixes_on(name)
    repaired = made.count(fixes.CHANNEL_ORDER) - made.count(fixes.CHANNEL_ORDER_INVERSE)
    answer = _by_playing(case, name, repaired)
    if answer is None:
        image_format = case.trained_format(name)
        answer = _by_metadata(case, name, image_format, repaired) if image_format else _by_history(case, name, repaired)
        if case.build:
            answer = replace(answer, evidence=(*answer.evidence, f"{case.build.evidence} That settles nothing."))
    evidence = (*answer.evidence, *["The file has a channel-order fix on this input."] * bool(repaired))
    if answer.trained_on is None:
        summary = "Cannot tell whether it was trained on true or on scrambled images."
        return Finding("unknown", CAUSE, name, summary, evidence, answer.advice)
    if answer.trained_on == repaired:
        return Finding(
            "ok", CAUSE, name, "It gets its channels in the order it was trained on.", evidence, answer.advice
        )
    if repaired:
        summary = "Its channel-order fix scrambles images that the network could read without it."
        return Finding("fault", CAUSE, name, summary, evidence, ("Go back to the file from before the repair.",))
    summary = "It was trained on scrambled images, and Unity feeds it true ones."
    fix = fixes.CHANNEL_ORDER if answer.trained_on > 0 else fixes.CHANNEL_ORDER_INVERSE
    return Finding("fault", CAUSE, name, summary, evidence, answer.advice, fix=fix.name)


def _by_playing(case: Evidence, name: str, repaired: int) -> _Answer | None:
    """The returns show what the model wants of the floats as we read them. The build's order makes that absolute."""
    sensor = case.sensor_evidence(name)
    if case.build is None or name not in case.build.wants or sensor is None or sensor.order is None:
        return None
    misread = _misreading(sensor.image_format, sensor.order)
    return _Answer(repaired + misread + case.build.wants[name], (sensor.evidence, case.build.evidence))


def _misreading(image_format: ImageFormat, true_order: str) -> int:
    return 0 if image_format.order == true_order else 1 if image_format.order == "chw" else -1


def _by_metadata(case: Evidence, name: str, image_format: ImageFormat, repaired: int) -> _Answer:
    """Our own trainer wrote down how it read the sensor. That leaves only whether it was right."""
    assert case.metadata is not None
    package = case.metadata.package_version
    how = "as PNG" if image_format.png else ORDER_WORDS[image_format.order]
    told = f"Training read it {how}: {image_format.reason.rstrip('.')}."
    if image_format.source in ("format", "pictures"):
        return _Answer(0, (told,))
    sensor = case.sensor_evidence(name)
    if sensor is None or sensor.order is None or sensor.image_format.png:
        evidence = (f"{told} The pictures did not confirm that.", *([sensor.evidence] if sensor else []))
        trusted = (image_format.source in ("flag", "project") or is_fixed(package)) and not repaired
        return _Answer(0, evidence) if trusted else _Answer(None, evidence, (case.how_to_record(),))
    answer = _Answer(_misreading(image_format, sensor.order), (told, sensor.evidence))
    kept = case.keeps_return(case.recorded)
    if answer.trained_on == repaired:
        return answer.undecided(case.return_evidence(case.recorded), case.how_to_play()) if kept is False else answer
    same_build = f"Check again with a recording or a build of the package that it was trained with, {package}."
    if kept:
        return answer.undecided(
            f"{case.return_evidence(case.recorded)} So the package may have changed since.", same_build
        )
    if kept is False:
        return replace(answer, evidence=(*answer.evidence, case.return_evidence(case.recorded)))
    # An upgrade also turns channels-last into channels-first, and harms nothing.
    same_package = case.build is not None and case.build.package_version == package
    if sensor.order == "chw" and not (same_package or case.replay.of_this_file):
        return answer.undecided(
            "Either the package was patched before training, or upgraded after it.", case.how_to_record()
        )
    return replace(answer, advice=("This holds if the package has not been upgraded or patched since training.",))


def _by_history(case: Evidence, name: str, repaired: int) -> _Answer:
    """Unity's trainer reads floats in the declared order, so what it saw depends on the package and on compression."""
    told, sensor = case.trained_with, case.sensor_evidence(name)
    package, sent_as = told.package, told.format_of_input(name)
    seen = (sensor.evidence,) if sensor else ()
    if not package and case.policy.interface.version == 2:
        return _Answer(0, ("It is a version 2 model, from before the packages that scramble.",))
    if not package and sensor and sensor.before_package_3 and from_old_trainer(case):
        return _Answer(0, (*seen, "The file too is older than the packages that scramble."))
    hint = _hint(case, name, repaired)
    if package and not told.scrambles:
        answer = _Answer(0, (f"It was trained with package {package}, which sends images in the order it declares.",))
    elif sent_as == "png":
        answer = _Answer(0, ("--trained-with says that it was sent as PNG, which no package scrambles.",))
    elif sensor and sensor.image_format.png and sent_as is None:
        answer = _sent_as_png(case, seen, repaired, hint)
    elif package:
        sent = f"It was trained with package {package}, whose uncompressed images Unity's trainer reads scrambled."
        answer = _Answer(1, (sent, *seen), () if repaired else _conditions(case, format_told=bool(sent_as)))
    else:
        ways = _ways_to_learn_history(case, order_known=sensor is None or sensor.order is not None)
        answer = _Answer(None, _unknown_history(case, seen), ways)
    if hint is None or hint == answer.trained_on:
        return answer
    evidence = f"A hint, no proof: its network responds more to {'scrambled' if hint else 'true'} recorded pictures."
    return answer.undecided(evidence, *(answer.advice if answer.trained_on is None else [case.how_to_play()]))


def _conditions(case: Evidence, *, format_told: bool) -> tuple[str, ...]:
    unpatched = "This holds if the package was not patched. --env tests the model itself."
    uncompressed = (
        "This holds if the sensor's Compression was None in training. If it was PNG, the default for cameras, the "
        "model is sound and the fix would break it. Then say so: "
        + command_line("check", case.path, "--trained-with", f"{case.trained_with.package},png")
    )
    return (unpatched,) if format_told else (uncompressed, unpatched)


def _sent_as_png(case: Evidence, seen: tuple[str, ...], repaired: int, hint: int | None) -> _Answer:
    """PNG today speaks for PNG in training, but people also turn it on when they learn of the fault."""
    too_short = case.recording is not None and case.recording.decisions < _MIN_PICTURES
    if repaired and case.trained_with.scrambles and hint == repaired and not too_short:
        sent = "Its package scrambled uncompressed images, and its network responds as if this was one in training."
        return _Answer(1, (sent, *seen))
    if repaired:
        reason = "Its fix is right only if the sensor's Compression was None in training."
        return _Answer(None, (*seen, reason), (case.how_to_play(),))
    if case.build is None and too_short:
        reason = "The recording is too short to show a sign that the sensor was uncompressed in training."
        return _Answer(None, (*seen, reason), (case.how_to_record(), case.how_to_play()))
    return _Answer(0, seen, ("This holds if the sensor's Compression was PNG in training too.",))


def from_old_trainer(case: Evidence) -> bool:
    model = case.policy.model
    version = parse_version(model.producer_version)
    return model.producer_name == "pytorch" and version is not None and version < _FIRST_TORCH_OF_MLAGENTS_1


def _unknown_history(case: Evidence, seen: tuple[str, ...]) -> tuple[str, ...]:
    risk = "Packages 3.0.0-exp.1 to 4.0.0 scramble uncompressed images for Unity's trainer. The file names no package."
    today = [f"{line} That is the game today, which may not be the one it was trained on." for line in seen]
    old = ["The exporter is older than those packages, so it is probably sound."] * from_old_trainer(case)
    return (risk, *(seen if case.build else today), *old)


def _ways_to_learn_history(case: Evidence, *, order_known: bool) -> tuple[str, ...]:
    by_version = (
        "Name the version of com.unity.ml-agents that it was trained with (Package Manager, or the training log): "
        + command_line("check", case.path, "--trained-with", "VERSION")
    )
    if case.build is None:
        return (
            by_version,
            case.how_to_play(),
            *[f"To test for other faults too: {case.how_to_record()}"] * (not case.replay.hypotheses),
        )
    if not order_known:
        return by_version, f"{case.how_to_record()} --env BUILD"
    return (
        by_version,
        "Give the model more episodes with --episodes. One that has not learned to use the image shows nothing.",
    )


def _hint(case: Evidence, name: str, repaired: int) -> int | None:
    """A network responds most to images like those it learned on. That is too weak for a verdict, but can stop one."""
    by_times = case.recording.responsiveness.get(name, {}) if case.recording else {}
    strengths = [by_times[times - repaired] for times in (0, 1) if times - repaired in by_times]
    if len(strengths) == 2 and max(strengths) > max(1.2 * min(strengths), min(strengths) + 0.15):
        return int(strengths[1] > strengths[0])
    return None
