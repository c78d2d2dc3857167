"""Asks the team's search service. The operator chose its address, so that is not checked."""

from typing import NamedTuple

import aiohttp
from bs4 import BeautifulSoup
from yarl import URL

from agents.services import SearchService
from agents.tools.tool import ToolError
from agents.web.fetch import TIMEOUT, USER_AGENT
from crewgate.json_reader import read_json
from crewgate.network.connector import Connector, cause_of

_REMEDIES = {
    ("tavily", 401): "it refused the API key",
    ("searxng", 403): "add `json` to `search.formats` in its settings.yml",
    ("duckduckgo", 202): "it is limiting this address; try later, or set `services.search`",
}


class SearchResult(NamedTuple):
    title: str
    url: str
    snippet: str


async def search(service: SearchService, key: str, query: str, count: int) -> list[SearchResult]:
    name, base = service.provider, service.base_url
    headers = {"User-Agent": USER_AGENT} | ({"Authorization": f"Bearer {key}"} if key else {})
    if name == "tavily" and not key:
        raise ToolError("search is not set up: TAVILY_API_KEY is missing from .env.")
    try:
        async with aiohttp.ClientSession(
            connector=Connector(), headers=headers, timeout=TIMEOUT
        ) as http:
            if name == "tavily":
                body = {"query": query, "max_results": count}
                request = http.post(f"{base or 'https://api.tavily.com'}/search", json=body)
            elif name == "searxng":
                request = http.get(f"{base}/search", params={"q": query, "format": "json"})
            else:
                request = http.post(
                    f"{base or 'https://html.duckduckgo.com'}/html/", data={"q": query}
                )
            async with request as response:
                if response.status != 200:
                    why = _REMEDIES.get((name, response.status), f"HTTP {response.status}")
                    raise ToolError(f"the search at {name} failed: {why}.")
                text = await response.text(errors="replace")
    except (aiohttp.ClientError, TimeoutError) as error:
        raise ToolError(f"{name} could not be reached ({cause_of(error)}).") from None
    try:
        return (_from_page(text) if name == "duckduckgo" else _from_json(text))[:count]
    except (ValueError, LookupError, TypeError, AttributeError):
        raise ToolError(f"the answer from {name} is not a list of results.") from None


def _from_json(text: str) -> list[SearchResult]:
    return [
        SearchResult(each.get("title") or "", each["url"], each.get("content") or "")
        for each in read_json(text, prune=True)["results"]
    ]


def _from_page(html: str) -> list[SearchResult]:
    found = []
    for result in BeautifulSoup(html, "html.parser").select(".result:not(.result--ad)"):
        if link := result.select_one("a.result__a[href]"):
            snippet, href = result.select_one(".result__snippet"), str(link["href"])
            target = URL(href).query.get("uddg", href)  # links may go by way of DuckDuckGo
            found.append(
                SearchResult(link.get_text(), target, snippet.get_text() if snippet else "")
            )
    return found
