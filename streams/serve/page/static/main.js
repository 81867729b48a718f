// Holds the page's state, and redraws it when the URL, the live connection or a query changes it.

import { queries, token } from "./api.js";
import { h, patch } from "./dom.js";
import { follow } from "./live.js";
import { banner, notices } from "./notices.js";
import { paced } from "./pacing.js";
import { MINUTE, chosenRange } from "./periods.js";
import { here } from "./place.js";
import { loadMadeUp, loadScope } from "./scope.js";
import { shell } from "./shell.js";
import { toolbar } from "./toolbar.js";
import { attention } from "./views/attention.js";
import { overview } from "./views/overview.js";
import { session } from "./views/session.js";
import { sessions } from "./views/sessions.js";
import { tool } from "./views/tool.js";
import { tools } from "./views/tools.js";
import { failure, firstEvent, tokenPrompt, waiting } from "./views/welcome.js";

// A view is {title(place), ranged, load(scope), draw(data, scope, state)}. The second of a pair is for a named one.
const VIEWS = new Map([
  ["tools", [tools, tool]],
  ["sessions", [sessions, session]],
  ["attention", [attention, attention]],
]);
const viewAt = (place) => VIEWS.get(place.view)?.[place.name ? 1 : 0] ?? overview;

const state = { connection: "opening", fleet: null, status: null, waitingSince: 0, madeUp: null, loading: true };
let shown = null; // {scope, data}
let error = null;
let tokenRefused = false;
let path = here().path;
let disconnect = () => {};
const heard = new Set(); // which of "fleet" and "status" this connection has brought

const refresh = paced(async (signal) => {
  const { connection, fleet, status } = state;
  // With Kafka away a server is not ready, yet may have figures to give.
  if (connection !== "live" || heard.size < 2 || (!status.ready && status.kafka)) return;
  try {
    const scope = await loadScope(queries(signal), here(), fleet);
    const [data, madeUp] = await Promise.all([viewAt(scope.place).load(scope), loadMadeUp(scope)]);
    signal.throwIfAborted();
    [shown, error, state.madeUp] = [{ scope, data }, null, madeUp];
  } catch (failed) {
    if (signal.aborted) return;
    if (failed.status === 401) return lock();
    if (failed.status === 503) shown = null;
    else if (state.connection === "live") error = failed;
    if (!(failed.status < 500)) setTimeout(refresh.soon, 3000);
  }
  state.loading = false;
  draw();
});

function content(found) {
  if (state.connection === "locked") return tokenPrompt(tokenRefused, connect);
  const place = here();
  const view = viewAt(place);
  const banners = found.filter((notice) => notice.urgent || view === overview).map(banner);
  const top = h("div.notices", { "aria-label": "Notices", role: "region" }, banners);
  const current = shown?.scope.place.path === place.path && shown;
  if (current && view === overview && !current.scope.fleet.events) return [top, firstEvent()];
  const range = view.ranged && state.fleet && chosenRange(place.query, state.fleet.last_time);
  const body = error ? failure(error) : current ? view.draw(current.data, current.scope, state) : waiting();
  return [toolbar(view.title(place), range), top, h("div.view", { "data-key": place.path }, body)];
}

function draw() {
  const found = notices(state);
  document.title = `${viewAt(here()).title(here())} · agenttally`;
  patch(document.getElementById("page"), shell(state, found.length, content(found)));
}

function onEvent(name, data) {
  if (name !== "fleet" && name !== "status") return;
  const opened = !heard.has(name) || (name === "status" && data.ready !== state.status.ready);
  heard.add(name);
  if (name === "fleet" || !state.status?.lag) state.waitingSince = Date.now();
  // While a server catches up, its status has no figures: the last known ones stand.
  const figures = name === "status" && !data.ready && data.kafka && state.status;
  const known = figures && { active_sessions: figures.active_sessions, unpriced: figures.unpriced };
  Object.assign(state, { connection: "live", [name]: { ...data, ...known } });
  draw();
  if (opened) refresh.now();
  else if (name === "fleet") refresh.soon();
}

function onLoss(failed) {
  if (failed.status === 401) return lock();
  heard.clear();
  Object.assign(state, { connection: "lost", loading: false });
  draw();
}

function lock() {
  disconnect();
  tokenRefused = Boolean(token.get());
  token.forget();
  shown = null;
  Object.assign(state, { connection: "locked", fleet: null, status: null, madeUp: null, loading: false });
  draw();
  document.querySelector("input").select();
}

function connect() {
  disconnect();
  heard.clear();
  if (document.documentElement.dataset.access === "token" && !token.get()) return lock();
  // A browser allows a site only six connections, so a hidden tab gives its own up.
  if (!document.hidden) disconnect = follow(onEvent, onLoss);
}

addEventListener("hashchange", () => {
  const moved = path !== here().path;
  [path, error, state.loading] = [here().path, null, state.connection === "live"];
  draw();
  refresh.now();
  if (moved) scrollTo(0, 0);
  if (moved) document.querySelector("h1").focus({ preventScroll: true });
});
addEventListener("redraw", draw);
document.addEventListener("visibilitychange", connect);
// Time passes without events too: a stall is noticed, and today becomes yesterday.
setInterval(() => document.hidden || draw(), 5000);
setInterval(refresh.soon, MINUTE);
draw();
connect();
