"""From a request in a Feishu group to a deployment, on a real Gitea."""

import pytest

from tests.real.delivery import deliver, packages  # noqa: F401
from tests.real.gitea import gitea  # noqa: F401


@pytest.mark.parametrize("killed", [False, True], ids=["undisturbed", "killed after every step"])
async def test_a_request_is_delivered(site, model, feishu, gitea, packages, killed):  # noqa: F811
    await deliver(site, model, feishu, gitea, packages, killed=killed)
