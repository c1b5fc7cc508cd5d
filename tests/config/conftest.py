import textwrap

import pytest

from samesight.config.load import load_options
from samesight.errors import ConfigError


@pytest.fixture
def load(tmp_path):
    """Load text or bytes from a file called run.yaml."""

    def load(content, **flags):
        path = tmp_path / "run.yaml"
        path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).lstrip("\n").encode())
        return load_options(path, flags)

    return load


@pytest.fixture
def refusal(load):
    def refusal(content, **flags):
        with pytest.raises(ConfigError) as raised:
            load(content, **flags)
        return str(raised.value)

    return refusal
