"""A priced team of two, in which Lead hands work to PM."""

from tests.simulators.model import call

TEAM = [{"id": "lead", "name": "Lead", "talks_to": "pm"}, {"id": "pm", "name": "PM"}]
PRICES = {f"fake/{agent}": {"input": 1000, "output": 2000} for agent in ("lead", "pm")}


def hand_off(asked):
    if asked.agent == "pm":
        return "the spec" if asked.results else call("kv_set", key="plan", value="b")
    return "done" if "the spec" in asked.last else "@PM spec it"
