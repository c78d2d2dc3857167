"""Case 2: a request in a Feishu group becomes a deployed site."""

import shutil
from importlib.util import find_spec

import pytest

from agents.sandbox.shell import may_run
from tests.gateway.templates.stage import (
    CUE,
    Cast,
    Until,
    bot,
    crash,
    install,
    reached,
    use_simulator,
)
from tests.simulators.model import call
from tests.support.git import commit_files, git
from tests.support.wire import need, until

PROJECT, CLONE = "/projects/counter", "repos/site"
PAGE = """<!doctype html><title>Counter</title><button>Add</button><p id="n">Count 0</p>
<script type="module">
import rules from "./rules.json" with {type: "json"};
document.querySelector("button").onclick = () => n.textContent = `Count ${rules.step}`;
</script>"""


@pytest.fixture(autouse=True)
def programs():
    need(shutil.which("git") and shutil.which("bwrap"), "git and bubblewrap")


def begin(template):
    return [call("project_create", name="counter", goal="A counter", template=template), "Begun."]


def write(path, content="Notes"):
    return call("write", path=path, content=content)


def sh(command, cwd=CLONE):
    return call("exec", command=command, cwd=cwd)


def push(name, content, branch="", repo="site"):
    switch = f"git switch -c feature/{branch} && " if branch else ""
    return [
        write(f"repos/{repo}/{name}", content),
        sh(f"{switch}git add -A && git commit -m 'Add {name}'", f"repos/{repo}"),
        call("pull_request", repo=repo, title=f"Add {name}", body=""),
    ]


def parts():
    branches = "origin/feature/backend origin/feature/frontend"
    return {
        "lead": begin("feature"),
        "pm": [
            call("search", pattern="Ask Lead", path=CLONE),
            call("ask_human", question="By how much does it count?"),
            write("shared/prd/counter.md", "1. Add counts by seven."),
            call("message", text="The requirements", files=["shared/prd/counter.md"]),
            "It counts by seven.",
        ],
        "architect": [
            *(CUE, write("shared/architecture/counter.md"), "A page and rules.json.", CUE),
            call("read_branch", repo="site", branch="feature/backend"),
            write("projects/counter/review.md"),
            "APPROVED\nSmall and clear.",
        ],
        "backend": [
            *(CUE, *push("public/rules.json", '{"step": 7', "backend"), "It builds, I am sure."),
            *push("public/rules.json", '{"step": 7}'),
            write("shared/prd/x.md"),
            "The rules are pushed.",
        ],
        "frontend": [CUE, *push("public/index.html", PAGE, "frontend"), "The page is pushed."],
        "qa": [
            CUE,
            sh(f"git fetch && git merge --no-edit {branches} && python3 build.py"),
            call("process", command="python3 -m http.server 8000 -d dist", cwd=CLONE),
            Until("button", call("browser", action="open", url="http://localhost:8000")),
            call("browser", action="click", target="Add"),
            call("ask_human", question="Please try it. Does it feel right?"),
            write("shared/test-results/counter.md"),
            "APPROVED\nIt counts.",
        ],
        "ops": [
            *(CUE, call("read", path="production/deploy.log")),
            *(write("shared/deployments/counter.md"), "It is live."),
        ],
    }


def authors(site):
    return sorted(
        git(site.path / "origin.git", "log", "--format=%an", "--no-merges", "main").split()
    )


async def decide(site, step, choice="APPROVED", round=1):
    [question] = (await reached(site, PROJECT, step, "waiting", round))["questions"]
    await site.api.post(f"/questions/{question['id']}/answer", choice=choice)
    return question["text"]


@pytest.mark.parametrize("killed", [False, True], ids=["undisturbed", "killed after every step"])
async def test_a_project_runs_itself(site, model, feishu, killed):
    need(shutil.which("chromium") and find_spec("playwright"), "Chromium and Playwright")
    cast, group = Cast(model, **parts()), feishu.GROUP
    await install(site, "dev-team", channels=bot(feishu)).spawn()

    async def after(step):
        await reached(site, PROJECT, step)
        if killed:
            await crash(site)

    await feishu.say("@Lead build a counter", chat=group, at=["main"])
    await feishu.wait_for("Begun.")
    await feishu.say("By seven", chat=group, reply_to=await feishu.wait_for("By how much"))
    confirmation = await feishu.wait_for("the right requirements")
    assert "By seven" in cast.heard("pm") and "Ask Lead for a site" in cast.heard("pm")
    assert not model.asked_of("architect")
    await feishu.press(confirmation, "Approve")
    await after("requirements")
    cast.cue("architect")
    await after("architecture")

    await until(lambda: model.asked_of("backend") and model.asked_of("frontend"))
    await feishu.wait_for("@Backend @Frontend please start")
    for developer in ("backend", "frontend"):
        assert not model.asked_of("qa")
        cast.cue(developer)
        await after(developer)
    assert "public/rules.json: Expecting ','" in cast.heard("backend")
    assert "this work has no pull request" in cast.heard("backend")
    assert not (site.path / "shared/prd/x.md").exists()

    cast.cue("qa")
    await feishu.say("It does", chat=group, reply_to=await feishu.wait_for("Please try it"))
    await after("qa")
    assert "Count 7" in cast.heard("qa") and "feature/frontend into main" in cast.heard("qa")
    cast.cue("architect")
    await after("review")
    assert '+{"step": 7}' in cast.heard("architect")

    approval = await feishu.wait_for("Merge it into main")
    await feishu.press(approval, "Approve", user=feishu.EVE)
    await feishu.wait_for("may answer this")
    assert authors(site) == ["crewgate"] and not (site.path / "production/current").exists()
    commit_files(site.path / "origin.git", "feature/backend", {"unseen": "Pushed after the review"})
    await feishu.press(approval, "Approve")
    await after("deploy")
    assert authors(site) == ["Backend", "Backend", "Frontend", "crewgate"]
    cast.cue("ops")
    await after("record")
    await feishu.wait_for("counter is complete")
    await site.settled()

    cast.assert_played_once()
    assert (site.path / "production/current/index.html").read_text() == PAGE
    assert (site.path / "production/deploy.log").read_text().count("\n") == 1
    assert (site.path / "projects/counter/review.md").exists()
    assert "It counts." in approval.text and "scripts/deploy.sh" in approval.text
    told = "\n".join(post.text for post in feishu.posts(group) if post.id != approval.id)
    for each in ("and rules.json.", "rules are", "page is", "It counts.", "Small", "is live"):
        assert told.count(each) == 1, each
    assert told.count("deploy has run") == 1
    assert told.count("please start") == 6 and told.count("10 of 10 done") == 1
    assert [name for post in feishu.posts(group) for name, _ in post.files] == ["counter.md"]


ROLES = ("pm", "architect", "lead", "backend", "frontend", "qa", "ops")
MATRIX = {
    "shared/prd": "wrrrrr-",
    "shared/architecture": "rwrrr--",
    "shared/code": "rrrwwrr",
    "shared/test-results": "rrrrrw-",
    "shared/deployments": "rrr---w",
    "shared/status": "rrw----",
    "production": "---rr-r",
    "logs": "---rrrw",
    "origin.git": "-------",
    "scripts": "-------",
    CLONE: "rr-wwwr",
}
DEVELOPER = ["diff", "commit", "fetch", "merge", "rebase"]
GIT = [[], ["diff"], [], DEVELOPER, DEVELOPER, ["diff", "fetch", "merge"], []]


async def test_the_template_holds_the_permission_matrix(site, model):
    install(site, "dev-team")
    commit_files(site.path / "origin.git", "main", {"file": "the content"})
    places = [path if path == CLONE else site.path / path for path in MATRIX]
    for place in places[:-1]:
        site.write(place / "file", "the content")
    reads = [call("read", path=f"{place}/file") for place in places]
    tries = {role: [*reads, *(write(f"{place}/{role}") for place in places)] for role in ROLES}
    Cast(model, **{role: [tries[role], "Done."] for role in ROLES})
    await site.start()
    for column, role in enumerate(ROLES):
        await site.chat("Try them all", role, role)
        for (path, cells), read in zip(MATRIX.items(), model.asked[-1].results, strict=False):
            written = site.path.glob(f"{'.crewgate/**/' * (path == CLONE)}{path}/{role}")
            written = [each for each in written if each.with_name("file").exists()]
            assert "-rw"[("the content" in read) + any(written)] == cells[column], (role, path)
        agent = site.gateway.team.config.by_id[role]
        assert [v for v in (*DEVELOPER, "push") if may_run(agent, f"git {v}")] == GIT[column]
        assert ("pull_request" in model.asked[-1].tools) == (role in ("backend", "frontend"))


async def test_a_conflict_goes_to_the_developer_and_only_an_approval_moves_main(site, model):
    moves_main = "import os\nos.system('git push $CREWGATE_TEAM/origin.git HEAD:main')\n"
    cast = Cast(
        model,
        lead=begin("change"),
        backend=[
            write(f"{CLONE}/build.py", moves_main),
            *(*push("public/index.html", "Blank", "counter"), "Pushed."),
            *(*push("public/index.html", PAGE), "Mended."),
            sh("git fetch && git merge origin/main"),
            *(*push("public/index.html", f"Hello {PAGE}"), "Resolved."),
        ],
        architect=["REVISE\nNo button.", CUE, "APPROVED", "APPROVED\nBoth changes hold."],
    )
    await install(site, "dev-team").start()
    await site.api.post("/chat", text="Build a counter")
    await cast.reaches_cue("architect")
    commit_files(site.path / "origin.git", "main", {"public/index.html": "Hello"})
    cast.cue("architect")
    await reached(site, PROJECT, "review", round=3)
    assert "Both changes hold." in await decide(site, "approval", "REJECTED", round=2)
    await site.settled()
    cast.assert_played_once()
    heard = cast.heard("backend")
    assert "No button." in heard and "conflicts with main]\nFiles: public/index.html" in heard
    assert (await site.api.get(PROJECT))["state"] == "stopped"
    assert authors(site) == ["Pat", "crewgate"]


async def test_on_a_repository_with_no_forge_a_person_merges_by_hand(site, model, tmp_path):
    git(tmp_path, "init", "-q", "--bare", "-b", "main", remote := tmp_path / "shop.git")
    commit_files(remote, "main", {"Makefile": "test:\n\ttest ! -e broken\n"})
    assert "--team dev-team" in (await site.cli("init", "--repo", remote)).err
    ran = await site.cli("init", "--team", "dev-team", "--repo", remote)
    assert not ran.code and "make test" in ran.out, ran.err
    assert not (site.path / "origin.git").exists()

    def add_secret(config):
        config["runners"]["deploy"]["env"] = {"DEPLOY_TOKEN": "a-made-up-token"}
        config["repos"]["shop"]["check"] += ' && test -z "$DEPLOY_TOKEN"'

    use_simulator(site, add_secret)
    with (site.path / "scripts/deploy.sh").open("a") as script:
        script.write('echo "with $DEPLOY_TOKEN"\n')
    cast = Cast(
        model,
        lead=[
            *begin("change"),
            call(
                "project_update", name="counter", stage="merge", status="pending", reason="Mended"
            ),
            "Again.",
        ],
        backend=[*push("counter.c", "int n;", "counter", "shop"), "Pushed."],
        architect=["APPROVED"],
    )
    await site.start()
    await site.api.post("/chat", text="Add a counter")
    await until(lambda: model.asked_of("architect"))
    assert "`feature/counter`" in await decide(site, "merge")
    await reached(site, PROJECT, "merge", "waiting")  # it has not been merged, whatever was pressed
    assert not (site.path / "production/current").exists()
    commit_files(remote, "main", {"counter.c": "int n;", "broken": "A squash that fails the check"})
    await decide(site, "merge")
    await until(lambda: site.rows("SELECT 1 FROM messages WHERE instr(text, '`deploy` failed')"))
    await site.settled()
    assert not (site.path / "production/current").exists()
    squashed = commit_files(remote, "main", {"Makefile": "test:\n\ttrue\n"})
    await site.api.post("/chat", text="It is mended")
    await until(lambda: not cast.left["lead"])
    deploy = (await reached(site, PROJECT, "deploy", round=2))["steps"][-1]
    cast.assert_played_once()
    assert (site.path / "production/commit").read_text().strip() == squashed
    assert (site.path / "production/current/counter.c").read_text() == "int n;"
    assert deploy["output"].endswith("with [DEPLOY_TOKEN]")
    prompts = "".join(asked.everything for asked in model.asked)
    assert not any(words in prompts for words in ("static site", "no network", "build.py", "‹"))
