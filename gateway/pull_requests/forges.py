"""Opens the forge of an entry in `repos`."""

from agents.config import AgentsConfig
from agents.repos.config import Repository
from channels.forges import locate, open_forge
from channels.forges.protocol import Forge, ForgeError
from crewgate.phrases import Phrase
from store.pull_requests import PullRequest

_GONE = Phrase(
    "`repos.{name}` in crewgate.yaml no longer names its repository",
    "crewgate.yaml 中的 `repos.{name}` 已不再指向它所在的仓库",
)


def forge_of(repo: Repository) -> Forge:
    return open_forge(repo.forge, repo.url, repo.base_url, repo.token)


def remote_of(repo: Repository) -> str:
    """The same however the URL is written, and if the forge moves to another address."""
    return "" if repo.forge == "none" else f"{repo.forge}:{locate(repo.url)[1].lower()}"


def repository_of(config: AgentsConfig, pull: PullRequest) -> Repository:
    """In another repository, the same number would be somebody else's pull request."""
    if (repo := config.repos.get(pull.repo)) is None or remote_of(repo) != pull.remote:
        raise ForgeError(_GONE.reason(name=pull.repo))
    return repo
