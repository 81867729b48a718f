// Where the reader is. The URL's hash holds all of it: #/VIEW/NAME?QUERY.

const SHARED = ["range", "from", "to", "where"]; // these follow the reader from view to view

export function here() {
  const [, path, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  const [view, ...name] = path.split("/");
  return { path, view, name: decoded(name.join("/")), query: new URLSearchParams(query) };
}

function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text; // typed by hand, with a bare %
  }
}

export const param = (name) => here().query.get(name);
export const filters = () => here().query.getAll("where");

function hash(path, query, changes) {
  for (const [name, values] of Object.entries({ cursor: null, ...changes })) {
    query.delete(name);
    for (const value of [values].flat()) if (value) query.append(name, value);
  }
  return `#/${path}${query.size ? "?" : ""}${query}`;
}

/** This view, with some parameters changed. Null removes one. */
export const changed = (changes) => hash(here().path, here().query, changes);

export function linkTo(view, name = null, changes = {}) {
  const kept = new URLSearchParams([...here().query].filter(([key]) => SHARED.includes(key)));
  return hash(name === null ? view : `${view}/${encodeURIComponent(name)}`, kept, changes);
}

/** Without the reader's range and filters, which could hide what the link is about. */
export const freshLink = (view, name, changes) => linkTo(view, name, { ...Object.fromEntries(SHARED.map((key) => [key, null])), ...changes });

export const filter = (name, value) => `${name}:${value ?? ""}`;

/** Narrows to one value. Any other value of that name goes, as the API would read two as "either". */
export const narrowed = (name, value) =>
  changed({ where: [...filters().filter((other) => !other.startsWith(`${name}:`)), filter(name, value)] });

export function go(target, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", target);
  dispatchEvent(new Event("hashchange"));
}
