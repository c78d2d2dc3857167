"""/console links, sessions and API tokens: how each begins and ends."""

import json

from tests.gateway.web import people
from tests.gateway.web.people import ANN, BOB, GROUP, PEOPLE, link_for, say, signed_in, visitor
from tests.support.wire import until

ME = "/api/v1/me"


async def test_a_link_is_given_in_private_and_signs_its_person_in_once(site, telegram):
    site.write(".env", "CREWGATE_PUBLIC_URL=https://crew.example.com/\n")
    await people.configure(site, telegram).start()
    await say(site, telegram, BOB, "/console", GROUP)
    assert "direct chat" in telegram.posted[-1].text and "http" not in telegram.posted[-1].text

    async def path_for(user):
        link = await link_for(telegram, user)
        assert link.startswith("https://crew.example.com/sign-in?link=")
        return link.removeprefix("https://crew.example.com")

    async with visitor(site) as browser, visitor(site) as other:
        link = await path_for(BOB)
        for _ in ("a preview", "the person"):
            assert "signed in as Bob" in (await browser.get(link)).text and not browser.cookies
        secret = link.partition("=")[2]
        assert (
            await other.get(ME, headers={"authorization": f"Bearer {secret}"})
        ).status_code == 401
        assert (await browser.post(link)).status_code == 303
        assert (await browser.get(ME)).json()["name"] == "Bob"
        assert (await other.post(link)).status_code == 401
        await say(site, telegram, BOB, "What did I just get?")
        assert secret not in site.model.asked[-1].everything
        assert secret not in str(site.rows("SELECT * FROM messages"))

        late = await path_for(BOB)
        await site.execute("UPDATE console_sessions SET expires_at = 1 WHERE kind = 'link'")
        assert (await other.post(late)).status_code == 401

        await other.post(await path_for(ANN))
        assert (await other.get(ME)).json() == {"name": "Ann", "admin": True, "chats": None}
        listed = (await other.get("/api/v1/sessions")).json()
        assert [(each["holder"], each["current"]) for each in listed] == [
            ("Ann", True),
            ("Bob", False),
        ]
        await other.post(f"/api/v1/sessions/{listed[1]['id']}/revoke")
        assert (await browser.get(ME)).status_code == 401


async def test_tokens_and_sessions_follow_their_person_and_end_with_them(site, telegram):
    await people.configure(site, telegram).start()

    async def reload(listed):
        team = site.gateway.team
        people.configure(site, telegram, listed)
        await until(lambda: site.gateway.team is not team)

    async def status(token, path=ME):
        answer = await site.http.get(path, headers={"authorization": f"Bearer {token}"})
        return answer.status_code

    eves = (await site.cli("token", "create", "Eve")).out.strip()
    script = (await site.api.post("/tokens", name="deploy", admin=True))["token"]
    anns = (await site.api.post("/tokens", name="laptop", person="Ann"))["token"]
    unknown = await site.http.post("/api/v1/tokens", json={"name": "Eva"})
    assert unknown.status_code == 404 and "Eve" in unknown.text
    assert [await status(each, "/api/v1/agents") for each in (eves, script, anns)] == [
        403,
        200,
        200,
    ]
    listed = (await site.cli("token", "list", "--json")).out
    assert [each["holder"] for each in json.loads(listed)] == ["Ann", "deploy", "Eve"]
    assert eves not in listed + str(site.rows("SELECT * FROM console_sessions"))
    assert (await site.cli("token", "revoke", "deploy")).code == 0
    assert await status(script) == 401

    async def made_with(token, **asked):
        headers = {"authorization": f"Bearer {token}"}
        return (await site.http.post("/api/v1/tokens", json=asked, headers=headers)).json()["token"]

    by_ann = [
        await made_with(anns, name="hers", person="Eve"),
        await made_with(anns, name="ci", admin=True),
    ]
    by_ann.append(await made_with(by_ann[-1], name="spare", admin=True))
    assert [await status(each) for each in by_ann] == [200] * 3
    changes = (await site.api.get("/changes"))["items"]
    assert [(each["who"], each["action"], each["detail"]) for each in changes[2:4]] == [
        ("Ann", "token.add", "Eve"),
        ("Operator", "access.revoke", "deploy"),
    ]

    async with signed_in(site, telegram, BOB) as bob:
        bobs = (await bob.post("/api/v1/tokens", json={"name": "mine"})).json()["token"]
        as_token = {"authorization": f"Bearer {bobs}"}
        again = await site.http.post("/api/v1/tokens", json={"name": "more"}, headers=as_token)
        assert again.status_code == 403
        async with bob.stream("GET", "/api/v1/events") as stream:
            lines = stream.aiter_lines()
            assert await anext(lines) == "event: ready"
            await reload([PEOPLE[0] | {"admin": False}, PEOPLE[2]])
            assert not [line async for line in lines if line.startswith("event")]
        assert await status(anns, "/api/v1/agents") == 403
        assert [await status(each) for each in by_ann] == [401] * 3
        ended = "SELECT 1 FROM console_sessions WHERE ended_at IS NULL AND holder LIKE '%Bob%'"
        await until(lambda: not site.rows(ended))
        await reload(PEOPLE)
        assert [(await bob.get(ME)).status_code, await status(bobs), await status(eves)] == [
            401,
            401,
            200,
        ]

    await telegram.say("May I?", user="909")
    code = (await site.api.get("/pairing"))["pending"][0]["code"]
    await site.api.post("/pairing/approve", code=code)
    await site.settled()
    async with signed_in(site, telegram, "909") as guest:
        assert (await guest.get(ME)).json()["chats"] == ["telegram:main:909"]
        await site.api.post("/pairing/revoke", who="telegram:909")
        assert (await guest.get(ME)).status_code == 401
