"""`--env-args` for a Python game: each keyword parameter of its factory is a flag."""

import argparse
import inspect
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from samesight.errors import ConfigError


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        flags = " ".join(self.format_usage().partition(self.prog)[2].split())
        raise ConfigError(f"--env-args of {self.prog}: {message}. It takes {flags or 'no arguments'}.")


def parse_game_arguments(env: str, factory: Callable[..., object], words: Sequence[str]) -> dict[str, Any]:
    """Return the keywords for `factory`. A flag has the type of its parameter's default, or is text."""
    parameters = list(inspect.signature(factory).parameters.values())
    if not parameters:
        raise ConfigError(f"The factory of {env} must take the academy as its first parameter: def build(academy).")
    parser = _Parser(prog=env.replace("%", ""), add_help=False, allow_abbrev=False, argument_default=argparse.SUPPRESS)
    for parameter in parameters[1:]:
        if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            parser.add_argument(f"--{parameter.name.replace('_', '-')}", **_flag_options(parameter.default))
    return vars(parser.parse_args(list(words)))


def _flag_options(default: object) -> dict[str, Any]:
    if default is inspect.Parameter.empty:
        return {"required": True}
    if isinstance(default, bool):
        return {"action": argparse.BooleanOptionalAction if default else "store_true"}
    if isinstance(default, tuple | list):
        return {"nargs": "+", "type": _type_of(default[0] if default else "")}
    return {"type": _type_of(default)}


def _type_of(default: object) -> type:
    return type(default) if type(default) in (int, float) else str
