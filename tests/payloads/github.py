"""GitHub's webhooks, cut down to a few of their hundreds of fields."""

REPOSITORY = "octo-org/octo-repo"
_PAGE, _SHA = f"https://github.com/{REPOSITORY}", "c0ffee" * 6 + "c0de"


def _user():
    return {"id": 640, "login": "wen", "type": "User"}


def _repository():
    owner, name = REPOSITORY.split("/")
    about = {"id": 88, "name": name, "full_name": REPOSITORY, "owner": {"login": owner}}
    return about | {"private": False, "html_url": _PAGE}


def _commit():
    author = {"name": "Wen Li", "email": "wen@example.com"}
    return {"id": _SHA, "message": "Shorten the login form\n\nIt was long.", "author": author}


def _webhook(**fields):
    return fields | {"repository": _repository(), "sender": _user()}


def run_event(conclusion="failure", action="completed", **changes):
    path = ".github/workflows/test.yml"
    run = {
        "id": 4100,
        "name": "Test",
        "path": path,
        "workflow_id": 31,
        "run_number": 9,
        "run_attempt": 1,
        "event": "push",
        "status": "completed",
        "conclusion": conclusion,
        "head_branch": "master",
        "head_sha": _SHA,
        "head_commit": _commit(),
        "head_repository": _repository(),
        "repository": _repository(),
        "pull_requests": [],
        "actor": _user(),
        "html_url": f"{_PAGE}/actions/runs/4100",
        "created_at": "2021-03-01T09:00:00Z",
        "updated_at": "2021-03-01T09:04:00Z",
    }
    workflow = {"id": 31, "name": "test", "path": path}
    return _webhook(action=action, workflow=workflow, workflow_run=run | changes)


def failed_job():
    job = {"id": 5200, "run_id": 4100, "run_attempt": 1, "name": "ubuntu", "steps": []}
    return job | {"status": "completed", "conclusion": "failure", "head_sha": _SHA}


def pull_request_event(action):
    pull = {
        "number": 6,
        "title": "Shorten the login form",
        "body": None,  # not "", when its author wrote none
        "state": "closed" if action == "closed" else "open",
        "merged": False,
        "user": _user(),
        "html_url": f"{_PAGE}/pull/6",
        "head": {"ref": "short-form", "sha": _SHA, "repo": _repository()},
        "base": {"ref": "master", "sha": "0ddba11" * 5 + "0ddba", "repo": _repository()},
    }
    return _webhook(action=action, number=6, pull_request=pull)


def events_of_no_failure():
    """Each with the name in its `X-GitHub-Event` header."""
    ping = {"zen": "Small steps.", "hook_id": 3, "hook": {"events": ["*"], "active": True}}
    push = {"ref": "refs/heads/master", "after": _SHA}
    return [
        ("ping", _webhook(**ping)),
        ("ping", ping | {"organization": {"login": "octo-org"}}),  # which names no repository
        ("push", _webhook(**push, commits=[_commit()], head_commit=_commit())),
        ("push", _webhook(**push, commits=[], head_commit=None, deleted=True)),
        *[("pull_request", pull_request_event(a)) for a in ("opened", "synchronize", "closed")],
        ("workflow_job", _webhook(action="completed", workflow_job=failed_job())),
        ("workflow_run", run_event("success")),
        ("workflow_run", run_event(None, "requested", status="queued")),
        ("workflow_run", run_event("failure", "requested")),  # a second try, yet to run
    ]
