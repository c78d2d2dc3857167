"""The contract of coding agents, on the real programs. Only the model is scripted."""

import pytest

pytest.register_assert_rewrite("tests.support.coding_contract")

from tests.support.coding_contract import *  # noqa: E402, F403
