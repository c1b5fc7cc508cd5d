"""What a user says of another trainer's run, with `--trained-with`."""

import re
from dataclasses import dataclass, field
from typing import Literal

from samesight.errors import ConfigError
from samesight.observations.order import LAST_SCRAMBLING_PACKAGE, parse_version
from samesight.text import printable

Format = Literal["png", "floats"]

FIRST_SCRAMBLING_PACKAGE = (3, 0, 0)
_FIRST_EDITOR_VERSION = (6, 0, 0)  # Unity 6, 2022.3 and 6000.0.
_LAST_PYTHON_VERSION = (1, 2, 0)  # Of mlagents. Unity's packages 1.0.0, 1.1.0 and 1.2.0 were previews.


@dataclass(frozen=True)
class TrainedWith:
    """Such as `3.0.0`, `3.0.0,floats` or `3.0.0,png,obs_1=floats`."""

    package: str = ""
    formats: dict[str, Format] = field(default_factory=dict)
    """By model input. An empty name stands for all others."""

    @classmethod
    def parse(cls, text: str | None) -> "TrainedWith":
        package, formats = "", dict[str, Format]()
        for word in text.lower().replace(" ", "").split(",") if text else ():
            if match := re.fullmatch(r"(?:(obs_[0-9]+)=)?(png|floats)", word):
                formats[match[1] or ""] = "png" if match[2] == "png" else "floats"
            elif problem := "names more than a package and formats" if package else package_problem(word):
                raise ConfigError(
                    f"--trained-with '{printable(str(text))}' {problem}. Give the version of com.unity.ml-agents "
                    "(see Unity's Package Manager, or the training log), such as 3.0.0. After a comma may follow how "
                    "images were sent: png or floats, or obs_1=png for one input."
                )
            else:
                package = word
        return cls(package, formats)

    def format_of(self, index: int) -> Format | None:
        return self.format_of_input(f"obs_{index}")

    def format_of_input(self, name: str) -> Format | None:
        return self.formats.get(name) or self.formats.get("")

    @property
    def scrambles(self) -> bool | None:
        version = parse_version(self.package)
        return None if version is None else FIRST_SCRAMBLING_PACKAGE <= version <= LAST_SCRAMBLING_PACKAGE


def package_problem(text: str) -> str | None:
    """The other version numbers that people have at hand would all be taken for a package that is sound."""
    version = parse_version(text)
    if version is None:
        return "is not understood"
    if version >= _FIRST_EDITOR_VERSION:
        return "looks like a version of the Unity Editor"
    if version <= _LAST_PYTHON_VERSION and not (version[0] and version[2]) and "preview" not in text:
        return "looks like a version of Python's mlagents"
    return None
