"""The research workflow as a script. With `crewgate serve` running: python research.py TOPIC"""

import asyncio
import sys
import uuid
from pathlib import Path

from crewgate import AgentPool, SharedMemory
from crewgate.errors import CrewgateError

TEAM = Path(__file__).resolve().parent
ROUNDS, LARGE, SUMMARY = 3, 8000, 1500
PLAN = """«Split this topic into five to eight questions, one a line and nothing else:
¦
把这个主题拆成五到八个问题，每行一个，不写别的：»
"""
REVIEW = """«Check this report against the findings. Put only APPROVED or REVISE on the first line.
¦
对照调研结果审核这份报告。第一行只写 APPROVED 或 REVISE。»"""

pool, memory = AgentPool(dir=TEAM), SharedMemory("research", dir=TEAM)
stored: list[str] = []


async def shortened(text: str) -> str:
    """A large result travels as its opening and a reference, which agents open with memory_get."""
    if len(text) <= LARGE:
        return text
    stored.append(key := uuid.uuid4().hex)
    return f"{text[:SUMMARY]}\n… {await memory.set(key, text)}"


async def answer(question: str) -> str:
    task = f"«Answer this question: ¦回答这个问题：»{question}"
    return await shortened(await pool.run("researcher", task))


async def research(topic: str) -> str:
    plan = await pool.run("coordinator", PLAN + topic)
    questions = [line.strip() for line in plan.splitlines() if line.strip()]
    if not 5 <= len(questions) <= 8:
        raise CrewgateError(f"«Expected five to eight questions, not:¦应为五到八个问题：»\n{plan}")
    findings = await asyncio.gather(*map(answer, questions))
    task = f"«Analyse these findings on: ¦分析这些调研结果，主题是：»{topic}"
    notes = await shortened(await pool.run("analyst", task, context=findings))

    task, drafts = f"«Write the report on: ¦撰写报告，主题是：»{topic}", uuid.uuid4().hex
    for _ in range(ROUNDS):
        report = await pool.run("writer", task, context=notes, conversation=drafts)
        given = {"report": await shortened(report), "findings": findings}
        review = await pool.run("reviewer", REVIEW, context=given)
        if review.strip().partition("\n")[0].strip("*#.。 ").upper() == "APPROVED":
            return report
        task, notes = "«Revise the report.¦请修改报告。»", review
    print(report)
    raise CrewgateError(f"«The reviewer has not approved this:¦审稿人尚未通过：»\n{notes}")


async def main(topic: str) -> None:
    try:
        print(await research(topic))
    finally:
        for key in stored:
            await memory.delete(key)


if __name__ == "__main__":
    try:
        asyncio.run(main(" ".join(sys.argv[1:]) or sys.exit(__doc__)))
    except CrewgateError as error:
        sys.exit(str(error))
