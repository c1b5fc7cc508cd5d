"""The flags with which `play` and `check` run a game."""

import argparse
from typing import Any

_NAMES = ("env", "env_args", "seed", "behavior", "others", "image_order", "time_scale", "base_port", "no_graphics")


def add_image_order(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--image-order", action="append", default=[], metavar="[SENSOR=]chw|hwc",
        help="the order in which the game sends uncompressed images, if you know it",
    )  # fmt: skip


def add_player_flags(parser: argparse.ArgumentParser, *, without_env: str, time_scale: str) -> None:
    game = parser.add_argument_group("the game")
    game.add_argument("--env", help=f"a build, game:NAME, python:module:factory or gym:ID (default: {without_env})")
    game.add_argument("--seed", type=int, default=0, metavar="N", help="for the game and for sampling (default: 0)")
    game.add_argument("--behavior", metavar="NAME[?team=N]", help="whom the model plays (default: all that it fits)")
    game.add_argument(
        "--others",
        action="append",
        default=[],
        metavar="MODEL",
        help="a model for other behaviors or teams; repeatable",
    )
    add_image_order(game)
    game.add_argument("--time-scale", type=float, metavar="X", help=f"Unity's Time.timeScale (default: {time_scale})")
    game.add_argument("--base-port", type=int, metavar="N", help="the port to listen on")
    game.add_argument(
        "--no-graphics", action="store_true", help="start a build with no window; cameras then see nothing"
    )
    game.add_argument("--env-args", nargs=argparse.REMAINDER, default=[], help="the rest of the line is for the game")


def player_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in _NAMES}
