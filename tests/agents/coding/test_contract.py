"""The contract of coding agents, on the small one. `tests/real/` runs it on the real programs."""

import pytest

pytest.register_assert_rewrite("tests.support.coding_contract")

from tests.support.coding_contract import *  # noqa: E402, F403
