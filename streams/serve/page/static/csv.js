// Downloads of what is shown.

import { request } from "./api.js";
import { h } from "./dom.js";
import { ZONE } from "./periods.js";

function button(name, contents) {
  async function onclick() {
    try {
      const href = URL.createObjectURL(await contents());
      h("a", { href, download: `agenttally-${name}.csv` }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
    } catch (error) {
      alert(`The download failed: ${error.message}`);
    }
  }
  return h("button.quiet", { onclick, "aria-label": `Download ${name} as CSV` }, "CSV");
}

/** The server's CSV, with every group. A link could not carry the token. */
export const usageCsv = (name, parameters) =>
  button(name, async () => (await request("usage", { ...parameters, tz: ZONE, top: null, format: "csv" })).blob());

export const rowsCsv = (name, head, rows) =>
  button(name, () => new Blob([head, ...rows].map((row) => `${row.map(cell).join(",")}\r\n`), { type: "text/csv" }));

function cell(value) {
  if (typeof value !== "string") return value ?? "";
  const text = value.replace(/\p{Cc}/gu, "\ufffd");
  // A spreadsheet runs text that starts like a formula.
  return `"${/^\s*[=+\-@]/.test(text) ? "'" : ""}${text.replaceAll('"', '""')}"`;
}
