"""Events for webhook accounts."""

SECRET = "a-secret-of-some-length"
ACCOUNTS = [f"alerts{number}" for number in range(5)]


async def send_events(node, account, count):
    headers = {"Authorization": f"Bearer {SECRET}"}
    for number in range(count):
        sent = await node.http.post(f"/channels/webhook/{account}", json=[number], headers=headers)
        assert sent.is_success


HOOK = {"webhook": {"alerts": {"secret": "a-secret-of-some-length"}}}
AS_JSON = {"content-type": "application/json"}


def send_event(site, body):
    headers = AS_JSON | {"authorization": "Bearer a-secret-of-some-length"}
    return site.http.post("/channels/webhook/alerts", content=body, headers=headers)
