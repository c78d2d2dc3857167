"""Journal entries as stored JSON."""

import json

import pytest
from sqlalchemy import insert, select

import migrations
from migrations import transfer
from store.journal_entries import ResponseEntry, SummaryEntry, body_json, parse_entry
from store.tables import journal

CALL = {"part_kind": "tool-call", "tool_name": "read", "args": "{}", "tool_call_id": "c1"}
STORED = {
    "input": {"text": "你好", "seen": 4, "today": "Tue", "images": ["a.png"], "results": True},
    "response": {"parts": [CALL], "usage": {}, "step": 2, "model": "a/b", "blind": True},
    "repair": {"text": "Again."},
    "summary": {"text": "", "from": 7, "clip": 200, "seen": 4},
    "started": {"call": "2.0"},
    "approved": {"call": "2.0"},
    "result": {"call": "2.0", "text": "ok", "images": ["a.png"]},
    "omission": {"out": ["3.0"], "told": "a tool's result"},
    "trial": {"out": []},
}


def loaded(kind):
    return parse_entry(1, 2, kind, json.dumps(STORED[kind]), 3)


@pytest.mark.parametrize("kind", STORED)
def test_an_entry_is_written_as_it_was_read(kind):
    entry = loaded(kind)
    assert (entry.task, entry.turn, entry.kind, entry.id) == (1, 2, kind, 3)
    assert json.loads(body_json(entry)) == STORED[kind]


def test_stored_keys_fill_fields_of_other_names():
    summary, response = loaded("summary"), loaded("response")
    assert isinstance(summary, SummaryEntry) and summary.first_kept == 7
    assert isinstance(response, ResponseEntry) and response.images_refused
    assert response.tool_calls() == [("2.0", "c1", "read", "{}")]


@pytest.mark.blank_database
def test_an_upgrade_gives_stored_results_their_status(database_url):
    statuses = {
        "Error: no such file.": "failed",
        "Interrupted: this call was cut off": "cut_off",
        "error: a compiler's output": "done",
        'It printed "Error: 1"': "done",
    }
    row = {"history": "h", "task": 1, "turn": 1, "kind": "result", "at": 0}
    rows = [row | {"body": json.dumps({"call": "1.0", "text": text})} for text in statuses]
    with transfer.opened(database_url) as engine:
        migrations.upgrade(engine, to="0008")
        with engine.begin() as connection:
            connection.execute(insert(journal), rows)
        migrations.upgrade(engine)
        with engine.connect() as connection:
            bodies = connection.scalars(select(journal.c.body)).all()
    results = [parse_entry(1, 1, "result", body, 0) for body in bodies]
    assert {each.text: each.status for each in results} == statuses
