// One tool: when it fails, and where its errors gather.

import { columnChart } from "../chart.js";
import { h } from "../dom.js";
import { bytes, compact, count, percent, plural } from "../format.js";
import { barred, card, errorRate, groupName, nameLink, table, tile, tiles } from "../parts.js";
import { HOUR, PERIODS, ZONE, buckets } from "../periods.js";
import { changed, go, linkTo, narrowed } from "../place.js";
import { datesOf } from "../toolbar.js";
import { loadTools } from "./tools.js";

const SERIES = [{ name: "Failed", colour: "failed" }, { name: "Other calls", colour: "succeeded" }];

export const tool = {
  title: (place) => place.name,
  ranged: true,

  async load(scope) {
    const { ask, place, within } = scope;
    const [detail, history] = await Promise.all([ask.get(`tools/${encodeURIComponent(place.name)}`, { ...within, tz: ZONE }), loadTools(scope, 200)]);
    return { detail, history };
  },

  draw({ detail, history }, { place, range, dimensions }) {
    const { calls, errors, result_bytes } = detail;
    const columns = history.periods.map((period) => column(period, period.tools.get(place.name)));
    const onPick = (picked) => go(changed(datesOf(picked)));
    const figures = tiles(
      tile("Calls", count(calls)),
      tile("Errors", count(errors)),
      tile("Error rate", errorRate(errors, calls)),
      tile("Fed to the context", bytes(result_bytes)),
    );
    return [
      h("section.card", null, figures),
      h("div.panels", null, callsCard("Calls and errors", { id: "calls", every: history.every, columns, onPick }), byMinute(detail.minutes, range)),
      errors > 0 && [h("h2.section", null, "Where the errors gather"), h("div.panels.gatherings", null, gatherings(detail, dimensions))],
    ];
  },
};

function column(period, { calls, errors } = { calls: 0, errors: 0 }) {
  // By the minute, an error can fall later than its call.
  const values = [errors, Math.max(0, calls - errors)];
  return { ...period, values, texts: [`${count(errors)} (${percent(errors, calls)})`, count(values[1])], total: plural(calls, "call") };
}

const callsCard = (label, chart) =>
  card(label, null, columnChart({ label, series: SERIES, axis: compact, height: 170, empty: "No calls in this range.", ...chart }));

function byMinute(minutes, range) {
  if (!minutes.length) return null;
  const until = PERIODS.minute.next(new Date(minutes.at(-1).start));
  const since = new Date(Math.max(range.since, until - 2 * HOUR));
  const columns = buckets({ since, until }, "minute", minutes).map((minute) => column(minute, minute.rows[0]));
  return callsCard("Latest calls by the minute, whole fleet", { id: "minutes", every: "minute", columns });
}

function gatherings({ labels, models, sessions, errors }, dimensions) {
  const lists = new Map([...Object.entries(labels), ["model", models], ["session", sessions]]);
  return [...dimensions.filter((name) => name !== "demo"), "session"].map((name) => {
    const rows = (lists.get(name) ?? []).filter((row) => row.errors);
    const link = ({ value }) => nameLink(name === "session" ? linkTo("sessions", value) : narrowed(name, value), groupName(name, value));
    const columns = [
      { name, cell: (row) => barred(row.errors / errors, "failed", link(row)) },
      { name: "Errors", kind: "number", cell: (row) => count(row.errors) },
      { name: "Rate", kind: "number", cell: (row) => errorRate(row.errors, row.calls) },
    ];
    return rows.length > 0 && card(`By ${name}`, null, table(columns, rows, (row) => [row.value]));
  });
}
