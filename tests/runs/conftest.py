import logging

import pytest


@pytest.fixture
def here(tmp_path, monkeypatch, caplog):
    """Work in an empty folder, with the run's notes in `caplog`."""
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.INFO, "samesight")
    return tmp_path
