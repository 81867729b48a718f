// Runs one refresh at a time, and rests between two so that open pages leave the server to its senders.

const LEAST_REST_MS = 500;
const REST_PER_WORK = 4; // a slow server gets a longer rest
const LONGEST_REST_MS = 30_000;

export function paced(refresh) {
  let running = null;
  let resting = null;
  let wanted = false;

  async function run() {
    if (running || resting || !wanted || document.hidden) return;
    wanted = false;
    running = new AbortController();
    const began = performance.now();
    await refresh(running.signal);
    const rest = Math.min(LONGEST_REST_MS, Math.max(LEAST_REST_MS, REST_PER_WORK * (performance.now() - began)));
    restFor(running.signal.aborted ? 0 : rest);
    running = null;
  }

  function restFor(milliseconds) {
    clearTimeout(resting);
    resting = setTimeout(() => {
      resting = null;
      run();
    }, milliseconds);
  }

  return {
    /** The data has changed. */
    soon() {
      wanted = true;
      run();
    },
    /** The reader wants something else, so the refresh in hand is of no use. */
    now() {
      wanted = true;
      if (running) running.abort();
      else restFor(0);
    },
  };
}
