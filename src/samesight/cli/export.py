"""`samesight export`."""

import argparse
import logging
from pathlib import Path

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", type=Path, metavar="RUN_OR_CHECKPOINT", help="a results folder or a checkpoint")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="MODEL", help="the .onnx file to write")
    parser.add_argument("--behavior", metavar="NAME", help="which one, if the run has several")
    parser.add_argument(
        "--for-package",
        metavar="VERSION",
        help="the Unity package that will run the model, if not the one it trained with (matters for buffer sensors)",
    )


def run(arguments: argparse.Namespace) -> int:
    from samesight.runs.exporting import export

    facts = export(arguments.source, arguments.output, arguments.behavior, arguments.for_package).facts
    log.info("Exported '%s' at step %d to %s", facts.behavior, facts.step, arguments.output)
    return 0
