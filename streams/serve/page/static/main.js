// Holds the state of the live connection, and draws the page again when that, the address or an answer changes.

import { alertBanners, firingAlerts } from "./alerts.js";
import { token } from "./api.js";
import { h, patch } from "./dom.js";
import { follow } from "./live.js";
import { changedOnServer, dataOf, errorOf, progress, releaseClick, reloadAll, show, withParts } from "./loading/loader.js";
import { returnToPlace } from "./loading/returning.js";
import { banner, notices } from "./notices.js";
import { MINUTE } from "./periods.js";
import { arrive, here } from "./place.js";
import { hasUsage, madeUp, problemWith, questionAt } from "./scope.js";
import { shell } from "./shell.js";
import { toolbar } from "./toolbar.js";
import { alerts } from "./views/alerts/alerts.js";
import { incident, incidentId } from "./views/alerts/incident.js";
import { attention } from "./views/attention.js";
import { overview } from "./views/overview.js";
import { senders } from "./views/senders.js";
import { session } from "./views/session.js";
import { sessions } from "./views/sessions.js";
import { tool } from "./views/tools/tool.js";
import { tools } from "./views/tools/tools.js";
import { backfillNotice, badAddress, firstEvent, noAccess, nothingVisible, tokenPrompt, waiting } from "./views/welcome.js";

// A view is a part (see loading/loader.js) with {title(place), ranged, filtered?}. The second of a pair is for a named one.
const VIEWS = new Map([
  ["", [overview]],
  ["tools", [tools, tool]],
  ["sessions", [sessions, session]],
  ["alerts", [alerts]],
  ["senders", [senders]],
  ["attention", [attention]],
]);
const viewAt = (place) => VIEWS.get(place.view)?.[place.name ? 1 : 0];

const SETTLING_MS = 6000; // a worker's last slices follow the fleet's last total within a few seconds

const state = { connection: "opening", fleet: null, status: null, waitingSince: 0 };
let tokenRefused = false;
let ownerOnly = false; // or the server's words, which name the file of its owner's token
let refusal = false; // or the server's words for why it has refused the live connection
let path = here().path;
let disconnect = () => {};
let settling = null;
const heard = new Set(); // which of "fleet" and "status" this connection has brought

// With Kafka away a server is not ready, yet may have figures to give.
const canAsk = () => !document.hidden && state.connection === "live" && heard.size === 2 && (state.status.ready || !state.status.kafka);

/** The heading and the body of what the address asks for. `isView` is false for what stands in for a view. */
function content(place, question) {
  const [view, problem] = [viewAt(place), problemWith(place)];
  if (!view || problem) return { title: "Bad address", body: badAddress(problem ?? "There is no such view.") };
  const title = view.title(place);
  if (view === overview && question && !hasUsage(state.fleet)) {
    return { title, body: state.status?.backfill ? waiting() : state.status?.where ? nothingVisible(state.status.where) : firstEvent() };
  }
  const body = h("div.view", { "data-key": place.path }, incidentId(place) && show(incident), show(view));
  return { title, heading: toolbar(title, view, question), body };
}

function noticesOf(place, found, open) {
  const view = viewAt(place);
  const isTold = ({ key }) => key === "unpriced" && open.alerts.some(({ kind }) => kind === "unpriced_model");
  // Whoever follows an alert's link sees that incident first, also on a phone, so other matters take one line.
  const named = incidentId(place);
  const banners = found.filter((notice) => notice.urgent || (view === overview && !named && !isTold(notice))).map(banner);
  const inFull = named ? dataOf(incident) : view === tool && !problemWith(place) ? dataOf(tool)?.incident : undefined;
  const backfill = state.connection === "live" && state.status?.backfill;
  // The view of alerts begins with those that are firing.
  const firing = view !== alerts && alertBanners(named ? { ...open, alerts: [] } : open, inFull);
  return h("div.notices", { "aria-label": "Notices", role: "region" }, firing, banners, backfill && backfillNotice(backfill));
}

function page(question) {
  if (state.connection === "locked") return shell(state, {}, tokenPrompt(tokenRefused, connect, ownerOnly));
  if (state.connection === "lost" && refusal) return shell(state, {}, noAccess(refusal));
  const place = here();
  const { title, heading, body } = content(place, question);
  const [open, mark] = [dataOf(firingAlerts) ?? { alerts: [], firing: 0 }, dataOf(madeUp)];
  const { loading, late, stuck } = progress();
  const found = notices(state, errorOf(firingAlerts), stuck);
  document.title = `${title} · agenttally`;
  const shown = { ...state, madeUp: mark, loading: loading || state.connection === "opening", late: late || Boolean(stuck) };
  return shell(shown, { attention: found.length, alerts: open.firing }, [heading, noticesOf(place, found, open), body]);
}

function draw() {
  const question = state.fleet && state.status && questionAt(here(), state.fleet);
  patch(document.getElementById("page"), withParts({ question, state, canAsk, onRefusal: lock }, () => page(question)));
  releaseClick();
  returnToPlace(question && !progress().loading);
}

function onEvent(name, data) {
  if (name === "alert") return changedOnServer("alerts");
  if (name !== "fleet" && name !== "status") return;
  const opened = !heard.has(name) || (name === "status" && data.ready !== state.status.ready);
  const listChanged = name === "status" && JSON.stringify(data.uncounted) !== JSON.stringify(state.status?.uncounted);
  heard.add(name);
  if (name === "fleet" || !state.status?.lag) state.waitingSince = Date.now();
  // While a server catches up, its status has no figures: the last known ones stand.
  const last = name === "status" && !data.ready && data.kafka && state.status;
  const known = last && { active_sessions: last.active_sessions, unpriced: last.unpriced, uncounted: last.uncounted };
  Object.assign(state, { connection: "live", [name]: { ...data, ...known } });
  if (opened) reloadAll();
  else if (listChanged) changedOnServer("uncounted");
  else if (name === "fleet") {
    changedOnServer("usage");
    clearTimeout(settling);
    settling = setTimeout(() => changedOnServer("usage"), SETTLING_MS);
  }
  draw();
}

function onLoss(failed) {
  if (failed.wantsToken) return lock(failed);
  heard.clear();
  // A 403 is for someone whose groups at a sign-in proxy may see nothing, or no longer.
  refusal = failed.status === 403 && failed.message;
  Object.assign(state, { connection: "lost" }, refusal && { fleet: null, status: null });
  draw();
}

function lock(failed) {
  disconnect();
  ownerOnly = failed?.status === 403 && failed.message;
  tokenRefused = Boolean(token.get());
  token.forget();
  Object.assign(state, { connection: "locked", fleet: null, status: null });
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
  arrive();
  path = here().path;
  draw();
  if (moved) scrollTo(0, 0);
  if (moved) document.querySelector("h1")?.focus({ preventScroll: true });
});
addEventListener("redraw", draw);
document.addEventListener("visibilitychange", connect);
// Time passes without events too: a stall is noticed, and today becomes yesterday.
setInterval(() => document.hidden || draw(), 5000);
setInterval(changedOnServer, MINUTE);
arrive();
draw();
connect();
