// This month's spend, carried on at the pace of the last full days.

import { microUsd, sum } from "./format.js";
import { DAY, firstOfMonth, midnight } from "./periods.js";

export const FEWEST_DAYS = 3;
const MOST_DAYS = 7; // a whole week, so that a weekend weighs what it should

/** From rows by the day, oldest first: {micro, days}, or null when there is too little to rest on. */
export function forecast(rows, now) {
  if (!rows.length) return null;
  const spent = (since, until = Infinity) =>
    sum(rows.filter(({ start }) => new Date(start) >= since && new Date(start) < until).map((row) => microUsd(row.stats)));
  // Metering may have begun at any hour of the first day, so that is not a full one.
  const days = Math.min(MOST_DAYS, Math.round((midnight(now) - new Date(rows[0].start)) / DAY) - 1);
  const recent = spent(midnight(now, -days), midnight(now));
  if (days < FEWEST_DAYS || !recent) return null;
  const daysLeft = (firstOfMonth(now, 1) - now) / DAY;
  return { micro: spent(firstOfMonth(now)) + Math.round((recent / days) * daysLeft), days };
}
