"""Tasks: everything that an agent does. The root of a tree of tasks is a request.

    queued -> ready -> running -> done | failed | stopped
       ^                  |
       +---- waiting <----+

A tree lives in one room, and its transitions hold that room's lock.
"""

from store.tasks.attempt import Attempt, Parked
from store.tasks.joining import join, release_joined
from store.tasks.payloads import Audience, Payload, RunPayload, TurnPayload
from store.tasks.queries import (
    children,
    get,
    joined_to,
    leader_of,
    load_by_agent,
    of_request,
    open_children,
    open_in,
    paused_in,
    some_open_in,
    waiting_for,
    waiting_for_people,
)
from store.tasks.records import (
    ACTIVE,
    API,
    FOR_PEOPLE,
    OPEN,
    ROUTE,
    RUN,
    TURN,
    Ending,
    Origin,
    Task,
    new_id,
)
from store.tasks.steering import around, unanswered
from store.tasks.transitions import (
    NewTask,
    claim,
    collect,
    end,
    held,
    lanes,
    put_back,
    reassign,
    resume,
    run_beside_lane,
    save,
    spawn,
    start,
    stop,
    stop_unstarted,
    wait,
)

__all__ = [
    "ACTIVE", "API", "FOR_PEOPLE", "OPEN", "ROUTE", "RUN", "TURN", "Attempt", "Audience", "Ending",
    "NewTask", "Origin", "Parked", "Payload", "RunPayload", "Task", "TurnPayload", "around",
    "children", "claim", "collect", "end", "get", "held", "join", "joined_to", "lanes", "leader_of",
    "load_by_agent", "new_id", "of_request", "open_children", "open_in", "paused_in", "put_back",
    "reassign", "release_joined", "resume", "run_beside_lane", "save", "some_open_in", "spawn",
    "start", "stop", "stop_unstarted", "unanswered", "wait", "waiting_for", "waiting_for_people",
]  # fmt: skip
