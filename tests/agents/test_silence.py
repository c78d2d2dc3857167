import pytest

from agents.silence import is_silence, without_silence


@pytest.mark.parametrize("text", ["NO_REPLY", " **no_reply**.\n", "`HEARTBEAT_OK`。"])
def test_silence_is_heard_however_it_is_dressed(text):
    assert is_silence(text)


@pytest.mark.parametrize(
    ("text", "silent"),
    [
        ("Nothing needs attention. HEARTBEAT_OK", True),
        ("一切正常。HEARTBEAT_OK", True),
        ("HEARTBEAT_OK, but backups failed", False),
        ("HEARTBEAT_OK. The site is down.", False),
        ("备份失败。HEARTBEAT_OK", False),
        ("HEARTBEAT_OK - all good, nothing to report ✅", True),
        ("HEARTBEAT_OK. Disk 97% full", False),
        ("HEARTBEAT_OK 数据库磁盘快满了，昨晚的备份也失败了", False),
    ],
)
def test_a_heartbeat_that_has_something_to_report_is_posted(text, silent):
    assert is_silence(text, heartbeat=True) is silent
    assert not is_silence(text)


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("Noted. NO_REPLY", "Noted."),
        ("Noted\n\n**NO_REPLY**", "Noted"),
        ("好的。NO_REPLY", "好的。"),
        ("Done ✅ NO_REPLY", "Done ✅"),
        ("NO_REPLY\n\nOn second thought, yes.", "On second thought, yes."),
        ("HEARTBEAT_OK. Disk 97% full", "Disk 97% full"),
        ("Nothing to add NO_REPLY", "Nothing to add"),
        ("Not for me - NO_REPLY", "Not for me"),
        ("好的，NO_REPLY", "好的"),
        ("收到NO_REPLY", "收到"),
        ("Done.\n\n[NO_REPLY]", "Done."),
        ("Use the word NO_REPLY", None),
        ("只需回复 NO_REPLY", None),
        ("The word for that is NO_REPLY.", None),
        ("Answer with: `NO_REPLY`", None),
        ("NO_REPLY posts nothing.", None),
        ("```\nNO_REPLY\n```\nis the word", None),
        ("Use this:\n```\nNO_REPLY\n```", None),
        ("Write to MAIL_NO_REPLY", None),
        ("It is config.NO_REPLY", None),
    ],
)
def test_the_word_is_dropped_beside_an_answer_and_kept_where_it_is_spoken_of(text, left):
    assert without_silence(text) == (left or text)
