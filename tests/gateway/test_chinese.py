"""A Chinese team meets each main kind of failure, and reads none of our English."""

import shutil

import pytest

from tests.simulators.model import call, failure
from tests.support.chinese import english_in
from tests.support.wire import need, until
from tests.support.workflows import write_flow

TEAM = [{"id": "main", "name": "小助"}]


def assert_chinese(text, *expected):
    assert not english_in(text), text
    assert all(each.replace("`", "") in text.replace("`", "") for each in expected), text


async def test_a_turn_says_why_it_failed_and_where_it_went(any_chat, model):
    await any_chat.start(TEAM, language="zh", limits={"retries": 0, "steps_per_turn": 2})
    failures = {
        "main：HTTP 404，“No such model here”": failure(404, "No such model here"),
        "模型返回了空回答": "",
        "用完了 `max_tokens`": {"content": "", "finish_reason": "length"},
        "用完了单轮的全部 2 步": call("nothing"),
    }
    for reason, answer in failures.items():
        model.answer = lambda _, answer=answer: answer
        assert_chinese(await any_chat.say("你好"), "小助 未能完成", reason)
    assert_chinese(await any_chat.say("/why"), "交给了 小助")
    assert_chinese(await any_chat.say("/help"), "列出所有命令")


async def test_a_workflow_says_why_it_failed(any_chat, site):
    need(shutil.which("bwrap"), "bubblewrap")
    write_flow(site, [{"id": "merge", "agent": "main", "check": "false", "max_loop": 3}], "合并")
    write_flow(site, [{"id": "ship", "run": "echo Unreachable; exit 7"}], "发布")
    write_flow(site, [{"id": "plan", "agent": "mian"}], "写错")
    await any_chat.start(TEAM, language="zh")
    said = await any_chat.say("/workflow run 合并")
    assert_chinese(said, "`merge` 失败：检查 3 次未通过")
    run = said.split("/workflow retry ")[1].split()[0]
    assert_chinese(await any_chat.say(f"/workflow cancel {run}"), "已经结束")
    assert_chinese(await any_chat.say("/workflow run 发布"), "退出码 7。“Unreachable”")
    fault = "steps[0].agent: 没有 id 为 `mian` 的成员。是不是想写 `main`？"
    assert_chinese(await any_chat.say("/workflow run 写错"), "写错.yaml:5", fault)


async def test_waiting_and_unreadable_things_are_named_in_chinese(
    platform_chat, site, model, set_constant
):
    set_constant("orchestration.parking.NOTICE_SECONDS", 0)
    platform = platform_chat.platform
    await platform_chat.start(TEAM, language="zh")
    damaged = b"\x89PNG\r\n\x1a\n and no more"
    if platform.channel == "feishu":
        await platform.share("image", {"image_key": platform.resource("image", damaged)})
    else:
        await platform.say("", **platform.photo(damaged))
    assert "image" not in (await platform.wait_for("图片")).text
    label = "[图片]"
    assert site.rows("SELECT text FROM messages WHERE role = 'person'") == [(label,)]

    model.answer = lambda _: failure(401, "Incorrect API key")
    await platform.say("你好")
    await platform.wait_for("正在等待模型恢复（fake/main：模型服务商拒绝了 API 密钥")
    await platform.say("/status")
    await platform.wait_for("小助：等待模型恢复")
    await platform.say("/stop")
    await platform.wait_for("如需继续")
    assert_chinese("\n".join(platform.texts()))


async def test_a_decision_from_the_console_is_shown_in_chinese(platform_chat, site):
    write_flow(site, [{"id": "ship", "approve": "可以发布吗？"}], "发布")
    await platform_chat.start(TEAM, language="zh")
    await platform_chat.say("/workflow run 发布")
    (question,) = (await site.api.get("/questions"))["items"]
    await site.api.post(f"/questions/{question['id']}/answer", choice="REJECTED")
    await platform_chat.platform.wait_for("控制台用户 已拒绝")
    await site.settled()
    assert_chinese("\n".join(platform_chat.platform.texts()))


async def test_admins_read_what_is_wrong_in_a_saved_file(platform_chat, site, set_constant):
    set_constant("gateway.reload.POLL_SECONDS", 0.02)
    await platform_chat.start(TEAM, language="zh")
    await platform_chat.say("/help")
    site.configure(TEAM, language="zh", limits={"retries": "many"}, timezone="Mars", bindings=[{}])
    told = await platform_chat.platform.wait_for("团队目录中有文件写错了")
    assert_chinese(told.text, "crewgate.yaml:", "limits.retries: 这里应是整数", "未知的时区")


@pytest.mark.parametrize("broken", ["feishu", "telegram"])
async def test_admins_read_why_an_account_fails(broken, platforms, site, model, set_constant):
    set_constant("gateway.platforms.watchdog.ROUND_SECONDS", 0.05)
    set_constant("gateway.core.outbox_sender.LONGEST_PAUSE", 0.01)
    ann = {"name": "Ann", "admin": True} | {name: each.ANN for name, each in platforms.items()}
    channels = {name: {"main": each.account()} for name, each in platforms.items()}
    await site.configure(TEAM, language="zh", channels=channels, people=[ann]).start()
    failing, (working,) = platforms.pop(broken), platforms.values()
    await working.say("/help")
    model.answer = lambda _: failing.revoked.add("main") or "好的"
    await failing.say("你好")
    told = await until(lambda: [text for text in working.texts() if "发不出去" in text])
    assert_chinese(told[0], {"feishu": "飞书：", "telegram": "Telegram 拒绝了令牌"}[broken])
