// Keeps the page current: on each event it fetches itself again and mends what differs.

const POLL = 15000; // for what sends no event, such as a channel's health
const PATIENCE = 20000; // a server that hangs is as lost as one that is gone
const PAGE = Symbol("the whole page");
const { watch, pace } = document.body.dataset;
const topics = JSON.parse(watch);
const tell = (name, detail) => document.dispatchEvent(new CustomEvent(name, { detail }));
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

function showLocalTimes(root) {
  const now = new Date();
  for (const time of root.querySelectorAll("time[datetime]")) {
    const at = new Date(time.dateTime);
    const day = at.toDateString() === now.toDateString() ? {} : { month: "short", day: "numeric" };
    if (at.getFullYear() !== now.getFullYear()) day.year = "numeric";
    const clock = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
    time.textContent = at.toLocaleString(document.documentElement.lang, { ...day, ...clock });
    time.title = at.toLocaleString();
  }
}

// Changes `old` in place, so that focus, selection, typed text and opened details survive.
function mend(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.hasAttribute("data-keep") || old.isEqualNode(fresh)) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  const wanted = new Set([...fresh.children].map((child) => child.id));
  const byId = new Map();
  for (const child of [...old.children].filter((child) => child.id)) {
    if (wanted.has(child.id)) byId.set(child.id, child);
    else child.remove();
  }
  let next = old.firstChild;
  for (const child of [...fresh.childNodes]) {
    const alike = next && !next.id && next.nodeName === child.nodeName;
    const match = child.id ? byId.get(child.id) : alike ? next : null;
    if (child.id && match) {
      while (next && next !== match && !next.id) {
        const stale = next;
        next = next.nextSibling;
        stale.remove();
      }
    }
    if (match && match === next) next = next.nextSibling;
    else old.insertBefore(match ?? child, next);
    if (match) mend(match, child);
  }
  while (next) {
    const stale = next;
    next = next.nextSibling;
    stale.remove();
  }
}

// What was under way may have ended since. The next page that arrives puts the words back.
function showLost(isLost) {
  const notice = document.getElementById("lost");
  notice.hidden = !isLost;
  document.body.toggleAttribute("data-lost", isLost);
  for (const state of isLost ? document.querySelectorAll(".state:is(.busy, .held), .tile .state.good") : []) {
    state.className = "state calm";
    state.textContent = notice.dataset.unknown;
  }
}

async function fetchAgain() {
  const options = { headers: { accept: "text/html" }, signal: AbortSignal.timeout(PATIENCE) };
  const response = await fetch(location.href, options).catch(() => null);
  if (response?.status === 401) return location.reload();
  const html = response?.ok ? await response.text().catch(() => null) : null;
  showLost(html === null && !(response?.status >= 400 && response.status < 500));
  if (html === null) return;
  const fresh = new DOMParser().parseFromString(html, "text/html");
  showLocalTimes(fresh);
  const focused = document.activeElement;
  for (const region of document.querySelectorAll("[data-live]")) {
    mend(region, fresh.getElementById(region.id));
  }
  // An answered question takes its buttons with it; the keyboard carries on nearby.
  if (!focused.isConnected) {
    const field = matchMedia("(pointer: fine)").matches && document.querySelector("[autofocus]");
    (field || document.getElementById("main")).focus({ preventScroll: true });
  }
  tell("refreshed");
}

// Fills the `data-part` elements that the address serves. False if the whole page is needed.
async function fetchParts(address) {
  const response = await fetch(address, { signal: AbortSignal.timeout(PATIENCE) });
  if (!response.ok) return false;
  const parts = new DOMParser().parseFromString(await response.text(), "text/html").body.children;
  for (const part of parts) {
    const old = document.querySelector(`[data-part="${part.dataset.part}"]`);
    if (!old) return false;
    const fresh = old.cloneNode();
    fresh.append(...part.childNodes);
    mend(old, fresh);
  }
  tell("refreshed");
  return true;
}

let running = false;
let due = null; // PAGE, or the address of some parts

// However many events come, one fetch runs at a time, and a slow page is fetched less often.
export async function refreshParts(address) {
  if (due !== PAGE) due = address;
  if (running) return;
  running = true;
  while (due) {
    const [wanted, started] = [due, performance.now()];
    due = null;
    const isDone = wanted !== PAGE && (await fetchParts(wanted).catch(() => false));
    if (!isDone) await fetchAgain().catch(() => {}); // the stream reconnects, and its `ready` asks again
    await pause(Math.max(pace, 3 * (performance.now() - started)));
  }
  running = false;
}

export const refresh = () => refreshParts(PAGE);

let source = null;
let elsewhere = null;

// A browser allows few connections to one server, so a hidden tab gives its own up.
function listen() {
  source?.close();
  if (document.hidden || !topics.length) return;
  source = new EventSource(`/api/v1/events?${new URLSearchParams(topics.map((t) => ["watch", t]))}`);
  for (const name of ["ready", "error", "room", "receipt", "sent", "undelivered"]) source.addEventListener(name, refresh);
  source.addEventListener("request", () => {
    // A chat hears of every request, but few are its own: those can wait a moment.
    if (!topics.some((topic) => topic.startsWith("room:"))) return refresh();
    elsewhere ??= setTimeout(() => ((elsewhere = null), refresh()), 1000);
  });
  source.addEventListener("ready", () => (document.body.dataset.listening = ""));
  source.addEventListener("draft", (event) => tell("draft", JSON.parse(event.data)));
}

showLocalTimes(document);
listen();
document.addEventListener("visibilitychange", listen);
addEventListener("pagehide", () => source?.close());
setInterval(() => {
  if (document.hidden || !topics.length) return;
  if (source.readyState === EventSource.CLOSED) listen();
  refresh();
}, POLL);
