import hashlib
import re
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.request import urlopen

from filelock import FileLock

from mlagents_envs.environment import UnityEnvironment
from mlagents_envs.exception import UnityEnvironmentException
from mlagents_envs.registry.base_registry_entry import BaseRegistryEntry

TIMEOUT_SECONDS = 30
_BUILD_PATTERNS = {"win32": ["*.exe"], "darwin": ["*.app"]}


class RemoteRegistryEntry(BaseRegistryEntry):
    """A zipped build, downloaded when it is first made."""

    def __init__(
        self,
        identifier: str,
        expected_reward: float | None,
        description: str | None,
        linux_url: str | None,
        darwin_url: str | None,
        win_url: str | None,
        additional_args: Sequence[str] | None = None,
        tmp_dir: str | None = None,
    ) -> None:
        super().__init__(identifier, expected_reward, description)
        self._url = {"win32": win_url, "darwin": darwin_url}.get(sys.platform, linux_url)
        self._arguments, self._tmp_dir = list(additional_args or ()), tmp_dir

    def make(self, **kwargs: Any) -> UnityEnvironment:
        kwargs["additional_args"] = [*(kwargs.get("additional_args") or ()), *self._arguments]
        kwargs["file_name"] = self._build()
        return UnityEnvironment(**kwargs)

    def _build(self) -> Path:
        if not self._url:
            raise UnityEnvironmentException(f"The entry {self.identifier!r} has no build for {sys.platform}.")
        digest = hashlib.md5(self._url.encode(), usedforsecurity=False).hexdigest()
        name = re.sub(r"[^\w. -]", "_", self.identifier)
        folder = Path(self._tmp_dir or tempfile.gettempdir(), "ml-agents-binaries", "binaries", f"{name}-{digest}")
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):  # Workers often start together.
            if not folder.is_dir():
                _download(self._url, folder)
        builds = [
            path
            for pattern in _BUILD_PATTERNS.get(sys.platform, ["*.x86_64", "*.x86"])
            for path in sorted(folder.rglob(pattern))
            if not path.name.startswith((".", "UnityCrashHandler")) and "__MACOSX" not in path.parts
        ]
        if not builds:
            raise UnityEnvironmentException(f"{folder}, unpacked from {self._url}, holds no build for {sys.platform}.")
        return builds[0]


def _download(url: str, folder: Path) -> None:
    """Unpack beside the folder and rename, so that half a build is never taken for a whole one."""
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        archive, unpacked = Path(scratch, "build.zip"), Path(scratch, "build")
        try:
            with urlopen(url, timeout=TIMEOUT_SECONDS) as response, archive.open("wb") as file:
                shutil.copyfileobj(response, file)
            shutil.unpack_archive(archive, unpacked)
            for path in unpacked.rglob("*"):  # Unzipping drops the permission to run.
                path.chmod(0o755)
            unpacked.rename(folder)
        except (OSError, ValueError, zipfile.BadZipFile) as error:
            raise UnityEnvironmentException(f"Cannot get a zipped build from {url}: {error}") from None
