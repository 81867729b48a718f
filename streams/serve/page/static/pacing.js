// Runs one refresh at a time, and rests between two so that open pages leave the server to its senders.

// A slow server gets a longer rest: `perWork` times as long as the refresh took, within these bounds in milliseconds.
export const BRISK = { least: 150, perWork: 2, most: 10_000 };
export const STEADY = { least: 500, perWork: 4, most: 30_000 };
export const SELDOM = { least: 500, perWork: 40, most: 300_000 };

export function paced(refresh, pace) {
  let running = null;
  let resting = null;
  let wanted = false;

  async function run() {
    if (running || resting || !wanted || document.hidden) return;
    wanted = false;
    running = new AbortController();
    const began = performance.now();
    await refresh(running.signal);
    const { least, perWork, most } = pace();
    const rest = Math.min(most, Math.max(least, perWork * (performance.now() - began)));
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
