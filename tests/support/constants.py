"""The two ways in which a test changes a wait or a limit that has no setting."""

from pkgutil import resolve_name

import pytest


@pytest.fixture
def set_constant(monkeypatch):
    """Sets a public number, given by its full name, in this process until the test ends."""

    def set_number(name, value):
        assert "._" not in name, f"{name} is private"
        assert isinstance(resolve_name(name), int | float), f"{name} is not a number"
        monkeypatch.setattr(name, value)

    return set_number


@pytest.fixture
def quick_reload(set_constant):
    """An edit to the team folder is noticed at once."""
    set_constant("gateway.reload.POLL_SECONDS", 0.02)


@pytest.fixture
def quick_status_files(set_constant):
    set_constant("gateway.workflows.status_files.LOOK_EVERY", 0.05)
    set_constant("gateway.workflows.status_files.SETTLED", 0.02)
