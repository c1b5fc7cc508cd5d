"""Ask Unity's own trainer how it reads a config. It is only ever run, never imported.

`python -m tests.config.peer CONFIGS_FOLDER` records its answers in peer_digests.json, with SAMESIGHT_PEER naming the
virtual environment that holds mlagents 1.1.0. Only digests are kept, since the configs are Unity's.
"""

import hashlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

DIGESTS = Path(__file__).with_name("peer_digests.json")


def peer_settings(config):
    program = Path(os.environ["SAMESIGHT_PEER"], "Scripts" if os.name == "nt" else "bin", "mlagents-learn")
    with tempfile.TemporaryDirectory() as empty:
        # --debug prints the options, and resuming a run that does not exist ends it before it opens a port.
        words = [program, Path(config).resolve(), "--debug", "--resume"]
        done = subprocess.run(words, cwd=empty, capture_output=True, encoding="utf-8", errors="replace", timeout=300)
    _, found, rest = done.stdout.partition("Configuration for this run:")
    assert found, done.stderr
    settings = json.JSONDecoder().raw_decode(rest[rest.index("{") :])[0]
    settings["debug"] = settings["checkpoint_settings"]["resume"] = False
    return settings


def digest(settings):
    """Ignores the order of keys, and the difference between 20 and 20.0."""
    text = json.dumps(json.loads(json.dumps(settings), parse_int=float), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    digests = {path.relative_to(folder).as_posix(): digest(peer_settings(path)) for path in folder.glob("*/*.yaml")}
    DIGESTS.write_text(json.dumps(digests, indent=1, sort_keys=True) + "\n", encoding="utf-8")
