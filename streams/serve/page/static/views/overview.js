// The first view: what the fleet spends, on what, and whether its tools work.

import { h } from "../dom.js";
import { FEWEST_DAYS, forecast } from "../forecast.js";
import { ago, cacheShare, compact, count, dollars, plural, spend, sum, together, tokens, toolCalls, unpricedTurns } from "../format.js";
import { card, cost, errorRate, nameLink, tile, tiles } from "../parts.js";
import { MINUTE, PERIODS, firstOfMonth, midnight } from "../periods.js";
import { linkTo } from "../place.js";
import { sessionTable } from "./sessions.js";
import { breakdowns, loadBreakdowns, loadTimeline, timeline } from "./spending.js";
import { loadTools, toolTable } from "./tools.js";

const ROWS = 5;
const TREND_PERIODS = 60;
const RECENT_MINUTES = 5; // as for active sessions

export const overview = {
  title: () => "Overview",
  ranged: true,

  async load(scope) {
    const { ask, where, within } = scope;
    const now = new Date();
    const [days, series, panels, tools, { sessions }, { minutes }] = await Promise.all([
      ask.usage({ every: "day", since: midnight(now, -35), until: midnight(now, 1), where }),
      loadTimeline(scope),
      loadBreakdowns(scope),
      loadTools(scope, TREND_PERIODS),
      ask.get("sessions", { ...within, sort: "cost", limit: ROWS }),
      ask.get("minutes", { since: PERIODS.minute.floor(new Date(now - (RECENT_MINUTES - 1) * MINUTE)) }),
    ]);
    return { now, days: days.rows, series, panels, tools, sessions, minutes };
  },

  draw: ({ now, days, series, panels, tools, sessions, minutes }, scope, state) => [
    h("div.headline", null, presentTiles(days, minutes, now, scope, state), rangeTiles(series, tools.total, scope.range)),
    timeline(series, scope),
    breakdowns(panels, scope),
    h(
      "div.panels",
      null,
      card("Tools with most errors", h("a", { href: linkTo("tools") }, "All tools"), toolTable(tools, "errors", ROWS)),
      card("Costliest sessions", h("a", { href: linkTo("sessions") }, "All sessions"), sessionTable(sessions)),
    ),
  ],
};

const group = (title, ...all) => h("section.card", null, h("h2.caption", null, title), tiles(all));

function presentTiles(days, minutes, now, { where }, { status, fleet }) {
  const between = (since, until = Infinity) =>
    together(days.filter(({ start }) => new Date(start) >= since && new Date(start) < until).map((row) => row.stats));
  const month = between(firstOfMonth(now));
  const recently = where.length ? `whole fleet, ${RECENT_MINUTES} min` : `last ${RECENT_MINUTES} minutes`;
  const ahead = forecast(days, now);
  const outlook = ahead
    ? [`Forecast ${dollars(ahead.micro, ahead.micro < 1e8 ? 2 : 0)}${unpricedTurns(month) ? "+" : ""}`, `from the last ${ahead.days} full days`]
    : ["No forecast", `needs ${FEWEST_DAYS} recent full days`];
  return group(
    "Now",
    tile("Spend today", cost(between(midnight(now))), `Yesterday ${spend(between(midnight(now, -1), midnight(now)))}`),
    tile("This month", cost(month), ...outlook),
    tile("Active sessions", count(status.active_sessions), recently, fleet.last_time && `last event ${ago(fleet.last_time)}`),
    failingTile(minutes, recently),
  );
}

function failingTile(minutes, recently) {
  const used = minutes.flatMap((minute) => minute.stats.tools);
  const total = (tools, field) => sum(tools.map((tool) => tool[field]));
  const errors = [...Map.groupBy(used, (tool) => tool.name)].map(([name, tools]) => ({ name, errors: total(tools, "errors") }));
  const [worst] = errors.sort((a, b) => b.errors - a.errors);
  const culprit = worst?.errors > 0 && ["most in ", nameLink(linkTo("tools", worst.name), worst.name)];
  return tile("Tool errors now", errorRate(total(used, "errors"), total(used, "calls")), recently, culprit);
}

const rangeTiles = ({ total, sessions }, withTools, range) =>
  group(
    range.name,
    tile("Spend", cost(total), plural(sessions, "session"), plural(total.turns, "turn")),
    tile("Tokens", compact(tokens(total)), `${compact(total.input_tokens)} in`, `${compact(total.output_tokens)} out`),
    tile("Cache share", cacheShare(total), "of input tokens"),
    tile("Tool errors", errorRate(withTools.tool_errors, toolCalls(withTools)), `${compact(withTools.tool_errors)} of ${compact(toolCalls(withTools))} calls`),
  );
