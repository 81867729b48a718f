// One tool: when it fails, and where its errors gather.

import { columnChart } from "../chart.js";
import { h } from "../dom.js";
import { bytes, compact, count, day, percent, plural } from "../format.js";
import { barred, card, choice, errorRate, groupName, nameLink, table, tile, tiles } from "../parts.js";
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
    const [detail, history] = await Promise.all([ask.get(`tools/${encodeURIComponent(place.name)}`, { ...within, tz: ZONE }), loadTools(scope)]);
    return { detail, history };
  },

  draw({ detail, history }, { place, range, dimensions }) {
    const { calls, errors, result_bytes } = detail;
    const shows = place.query.get("show") === "rate" ? "rate" : "calls";
    const measure = choice("Measure", [["calls", "Calls"], ["rate", "Error rate"]], shows, (show) => ({ show }));
    const periods = history.periods.map((period) => ({ ...period, ...period.tools.get(place.name) }));
    const onPick = (picked) => go(changed(datesOf(picked)));
    const figures = tiles(
      tile("Calls", count(calls)),
      tile("Errors", count(errors)),
      tile("Error rate", errorRate(errors, calls)),
      tile("Fed to the context", bytes(result_bytes)),
    );
    return [
      h("section.card", null, figures),
      h(
        "div.panels",
        null,
        callsCard(range.name, measure, periods, shows, { id: "calls", every: history.every, onPick }),
        byMinute(detail.minutes, range, shows),
      ),
      errors > 0 && [h("h2.section", null, "Where the errors gather"), h("div.panels.gatherings", null, gatherings(detail, dimensions))],
    ];
  },
};

function callsCard(label, actions, periods, shows, chart) {
  const rate = shows === "rate";
  const columns = periods.map(({ start, end, calls = 0, errors = 0 }) => {
    const others = Math.max(0, calls - errors); // by the minute, an error can fall later than its call
    const values = rate ? [errors && (100 * errors) / (errors + others)] : [errors, others];
    return { start, end, values, texts: [`${count(errors)} (${percent(errors, errors + others)})`, count(others)], total: plural(calls, "call") };
  });
  const look = rate
    ? { series: SERIES.slice(0, 1), axis: (level) => `${level}%`, empty: "No errors in this range." }
    : { series: SERIES, axis: compact, empty: "No calls in this range." };
  return card(label, actions, columnChart({ label, columns, height: 170, ...look, ...chart }));
}

function byMinute(minutes, range, shows) {
  if (!minutes.length) return null;
  const latest = new Date(minutes.at(-1).start);
  const until = PERIODS.minute.next(latest);
  const since = new Date(Math.max(range.since, until - 2 * HOUR));
  const periods = buckets({ since, until }, "minute", minutes).map((minute) => ({ ...minute.rows[0], ...minute }));
  return callsCard(`By the minute, ${day(latest)}`, h("span.note", null, "Whole fleet"), periods, shows, { id: "minutes", every: "minute" });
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
