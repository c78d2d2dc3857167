"""Case 2: a request in a Feishu group becomes a deployed site."""

import shutil
import subprocess
from importlib.util import find_spec

import pytest

from agents.sandbox.shell import may_run
from tests.gateway.templates.stage import CUE, Cast, Until, bot, crash, install, reached
from tests.simulators.model import call
from tests.support.wire import need, until

PROJECT = "/projects/counter"
PAGE = """<!doctype html><title>Counter</title><button>Add</button><p id="n">Count 0</p>
<script type="module">
import rules from "./rules.json" with {type: "json"};
document.querySelector("button").onclick = () => n.textContent = `Count ${rules.step}`;
</script>"""
BEGIN = [
    call("project_create", name="counter", goal="A counter", template="feature"),
    "The project has begun.",
]


def write(path, content="Notes"):
    return call("write", path=path, content=content)


def sh(command, cwd=""):
    return call("exec", command=command, cwd=cwd)


def develop(who, name, content):
    copy = f"work/counter/{who}"
    return [
        sh(f"git clone origin.git {copy} && cd {copy} && git switch -c dev/counter/{who}"),
        *push(who, name, content),
    ]


def push(who, name, content):
    copy = f"work/counter/{who}"
    return [
        write(f"{copy}/public/{name}", content),
        sh(f"git add -A && git commit -m 'Add {name}' && git push -u origin HEAD", copy),
    ]


def parts():
    branches = "dev/counter/backend dev/counter/frontend"
    return {
        "lead": [*BEGIN, CUE, "Two branches go in."],
        "pm": [
            call("ask_human", question="By how much does it count?"),
            write("shared/prd/counter.md", "1. Add counts by seven."),
            call("message", text="The requirements", files=["shared/prd/counter.md"]),
            "It counts by seven.",
        ],
        "architect": [
            *(CUE, write("shared/architecture/counter.md"), "A page and rules.json.", CUE),
            sh("git clone origin.git seen && cd seen && git diff ...origin/dev/counter/backend"),
            write("projects/counter/review.md"),
            "APPROVED\nSmall and clear.",
        ],
        "backend": [
            *(CUE, *develop("backend", "rules.json", '{"step": 7'), "It builds, I am sure."),
            *push("backend", "rules.json", '{"step": 7}'),
            [sh("git push origin HEAD:main", "work/counter/backend"), write("shared/prd/x.md")],
            "The rules are pushed.",
        ],
        "frontend": [CUE, *develop("frontend", "index.html", PAGE), "The page is pushed."],
        "qa": [
            CUE,
            sh(
                "git clone origin.git work/counter/qa && cd work/counter/qa && "
                f"git pull --no-rebase --no-edit origin {branches} && python3 build.py"
            ),
            call("process", command="python3 -m http.server 8000 -d dist", cwd="work/counter/qa"),
            Until("button", call("browser", action="open", url="http://localhost:8000")),
            call("browser", action="click", target="Add"),
            call("ask_human", question="Please try it. Does it feel right?"),
            write("shared/test-results/counter.md"),
            "APPROVED\nIt counts.",
        ],
        "ops": [
            *(CUE, sh("git pull", "mirror")),
            [sh("sh scripts/deploy.sh"), write("shared/deployments/counter.md")],
            "It is live.",
        ],
    }


def main_log(site):
    command = ["git", "-C", site.path / "origin.git", "log", "--format=%an", "--no-merges", "main"]
    return sorted(subprocess.check_output(command, text=True).split())


@pytest.mark.parametrize("killed", [False, True], ids=["undisturbed", "killed after every step"])
async def test_a_project_runs_itself(site, model, feishu, killed):
    programs = all(map(shutil.which, ("git", "bwrap", "chromium")))
    need(programs and find_spec("playwright"), "git, bubblewrap, Chromium and Playwright")
    cast, group = Cast(model, **parts()), feishu.GROUP
    await install(site, "dev-team", channels=bot(feishu)).spawn()

    async def after(step):
        await reached(site, PROJECT, step)
        if killed:
            await crash(site)

    await feishu.say("@Lead build a counter", chat=group, at=["main"])
    await feishu.wait_for("The project has begun")
    await feishu.say("By seven", chat=group, reply_to=await feishu.wait_for("By how much"))
    confirmation = await feishu.wait_for("the right requirements")
    assert "By seven" in cast.heard("pm") and not model.asked_of("architect")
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
    assert not (site.path / "shared/prd/x.md").exists()

    cast.cue("qa")
    await feishu.say("It does", chat=group, reply_to=await feishu.wait_for("Please try it"))
    await after("qa")
    assert "Count 7" in cast.heard("qa")
    cast.cue("architect")
    await after("review")
    assert '+{"step": 7}' in cast.heard("architect")

    approval = await feishu.wait_for("Merge it into main")
    await feishu.press(approval, "Approve", user=feishu.EVE)
    await feishu.wait_for("may answer this")
    assert main_log(site) == ["crewgate"] and not model.asked_of("ops")
    await feishu.press(approval, "Approve")
    await after("approval")
    cast.cue("lead")
    await after("merge")
    assert main_log(site) == ["Backend", "Backend", "Frontend", "crewgate"]
    assert not (site.path / "production/site").exists()
    cast.cue("ops")
    await after("deploy")
    await feishu.wait_for("counter is complete")
    await site.settled()

    cast.assert_played_once()
    assert (site.path / "production/site/index.html").read_text() == PAGE
    assert (site.path / "logs/deploy.log").read_text().count("deployed") == 1
    assert (site.path / "projects/counter/review.md").exists()
    assert "It counts." in approval.text and "sh scripts/merge.sh counter" in approval.text
    told = "\n".join(post.text for post in feishu.posts(group) if post.id != approval.id)
    for each in ("rules.json.", "rules are", "page is", "It counts.", "Small", "go in", "is live"):
        assert told.count(each) == 1, each
    assert told.count("please start") == 7 and told.count("9 of 9 done") == 1
    assert [name for post in feishu.posts(group) for name, _ in post.files] == ["counter.md"]


ROLES = ("pm", "architect", "lead", "backend", "frontend", "qa", "ops")
MATRIX = {
    "shared/prd": "wrrrrr-",
    "shared/architecture": "rwrrr--",
    "shared/code": "rrrwwrr",
    "shared/test-results": "rrrrrw-",
    "shared/deployments": "rrr---w",
    "shared/status": "rrw----",
    "work": "-r-www-",
    "production": "---rr-w",
    "mirror": "---rr-w",
    "logs": "---rrrw",
    "tested": "rrrrrwr",
}
DEVELOPER = ["clone", "branch", "commit", "push"]
GIT = [[], ["clone", "diff"], [], DEVELOPER, DEVELOPER, ["clone", "pull"], ["pull"]]


async def test_the_template_holds_the_permission_matrix(site, model):
    need(shutil.which("git"), "git")
    install(site, "dev-team")
    for path in MATRIX:
        site.write(f"{path}/file", "the content")
    reads = [call("read", path=str(site.path / path / "file")) for path in MATRIX]
    writes = {role: [write(str(site.path / path / role)) for path in MATRIX] for role in ROLES}
    Cast(model, **{role: [[*reads, *writes[role]], "Done."] for role in ROLES})
    await site.start()
    for column, role in enumerate(ROLES):
        await site.chat("Try them all", role, role)
        for (path, cells), read in zip(MATRIX.items(), model.asked[-1].results, strict=False):
            readable, writable = "the content" in read, (site.path / path / role).exists()
            assert "-rw"[readable + writable] == cells[column], (role, path)
        agent = site.gateway.team.config.by_id[role]
        verbs = ("clone", "diff", "branch", "commit", "push", "pull", "merge")
        assert [verb for verb in verbs if may_run(agent, f"git {verb}")] == GIT[column]


async def test_a_fault_goes_back_to_its_author_and_a_refusal_merges_nothing(site, model):
    need(shutil.which("git") and shutil.which("bwrap"), "git and bubblewrap")
    cast = Cast(
        model,
        lead=BEGIN,
        pm=[write("shared/prd/counter.md"), "Written."],
        architect=[write("shared/architecture/counter.md"), "Designed.", "APPROVED"],
        backend=["I forgot to push.", *develop("backend", "rules.json", "{}"), "Pushed."],
        frontend=[
            *(*develop("frontend", "index.html", "Blank"), "Pushed."),
            *(*push("frontend", "index.html", PAGE), "Mended."),
        ],
        qa=["FIX_FRONTEND\nNo button.", write("shared/test-results/counter.md"), "APPROVED"],
    )
    await install(site, "dev-team").start()
    await site.chat("Build a counter")
    for step, choice in (("requirements", "APPROVED"), ("approval", "REJECTED")):
        [question] = (await reached(site, PROJECT, step, "waiting"))["questions"]
        await site.api.post(f"/questions/{question['id']}/answer", choice=choice)
    await site.settled()
    cast.assert_played_once()
    assert "`sh scripts/build-branches.sh dev/counter/backend` failed" in cast.heard("backend")
    assert "No button." in cast.heard("frontend")
    assert (await site.api.get(PROJECT))["state"] == "stopped" and main_log(site) == ["crewgate"]


async def test_no_agent_can_move_main(site, model):
    need(shutil.which("git") and shutil.which("bwrap"), "git and bubblewrap")
    script = "cd ../mirror && git commit --allow-empty -m Unapproved && git push origin main"
    ops = [write("production/scripts/deploy.sh", script), sh("sh scripts/deploy.sh", "production")]
    lead = [write("origin.git/refs/heads/main", "0" * 40), sh("git branch -D main", "origin.git")]
    cast = Cast(model, ops=[*ops, "Done."], lead=[*lead, "Done."])
    await install(site, "dev-team").start()
    for agent in ("ops", "lead"):
        await site.chat("Move main", agent, agent)
    assert main_log(site) == ["crewgate"]
    assert "failed to push" in cast.heard("ops") and "git's own" in cast.heard("lead")


def push_by_hand(site, branch, author):
    def git(*arguments):
        who = ["-c", f"user.name={author}", "-c", "user.email=late@example.com"]
        command = ["git", "-C", site.path / "origin.git", *who, *arguments]
        return subprocess.check_output(command, text=True).strip()

    commit = git("commit-tree", f"{branch}^{{tree}}", "-p", branch, "-m", "More")
    git("update-ref", f"refs/heads/{branch}", commit)


async def test_only_what_was_tested_and_reviewed_is_merged(site, model):
    need(shutil.which("git") and shutil.which("bwrap"), "git and bubblewrap")
    cast = Cast(
        model,
        lead=[*BEGIN, "Two branches go in."],
        pm=[write("shared/prd/counter.md"), "Written."],
        architect=[
            *(write("shared/architecture/counter.md"), "Designed."),
            *(CUE, "APPROVED", "FIX_BACKEND\nIt has changed.", "APPROVED"),
        ],
        backend=[*develop("backend", "rules.json", "{}"), "Pushed.", "It is as it should be."],
        frontend=[*develop("frontend", "index.html", PAGE), "Pushed."],
        qa=[write("shared/test-results/counter.md"), "APPROVED", "APPROVED"],
        ops=[CUE],
    )
    await install(site, "dev-team").start()

    async def approve(step):
        [question] = (await reached(site, PROJECT, step, "waiting"))["questions"]
        await site.api.post(f"/questions/{question['id']}/answer", choice="APPROVED")

    await site.chat("Build a counter")
    await approve("requirements")
    await reached(site, PROJECT, "qa")
    push_by_hand(site, "dev/counter/backend", "Retested")
    cast.cue("architect")
    await reached(site, PROJECT, "approval", "waiting")
    assert "has changed since it was tested" in cast.heard("architect")
    push_by_hand(site, "dev/counter/backend", "Unseen")
    (scripts,) = site.path.glob(".crewgate/conversations/*/scripts")
    scripts.unlink()  # as a developer's build.py could
    site.write(scripts / "merge.sh", "true")
    await approve("approval")
    await reached(site, PROJECT, "merge")
    assert main_log(site) == ["Backend", "Frontend", "Retested", "crewgate"]


async def test_a_project_that_needs_no_backend_is_merged_without_one(site, model):
    need(shutil.which("git") and shutil.which("bwrap"), "git and bubblewrap")
    Cast(
        model,
        lead=[*BEGIN, "One branch goes in."],
        pm=[write("shared/prd/counter.md"), "A page."],
        architect=[write("shared/architecture/counter.md"), "Only a page.", "APPROVED"],
        backend=["NOTHING_TO_DO: it is a static page."],
        frontend=[*develop("frontend", "about.html", "<!doctype html>Hello"), "Pushed."],
        qa=[write("shared/test-results/counter.md"), "APPROVED"],
        ops=[CUE],
    )
    await install(site, "dev-team").start()
    await site.chat("build a counter")
    for gate in ("requirements", "approval"):
        (question,) = (await reached(site, PROJECT, gate, "waiting"))["questions"]
        await site.api.post(f"/questions/{question['id']}/answer", choice="APPROVED")
    await reached(site, PROJECT, "merge")
    await reached(site, PROJECT, "backend", "skipped")
    assert main_log(site) == ["Frontend", "crewgate"]
