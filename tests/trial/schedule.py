"""Deals out faults in overlapping lanes. The seed fixes each lane's faults and the events, but not their timing."""

import random
import threading
from collections import Counter
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait

from tests.trial.faults import LANES

MOST_MISSES = 5


class Schedule:
    def __init__(self, faults, kinds, seed, report=print):
        self.counts = Counter(dict.fromkeys(kinds, 0))  # of those that took effect
        self._faults, self._seed, self._report = faults, seed, report
        self._failed = threading.Event()

    def run(self, rig):
        """Until there are enough faults, and one of each kind."""
        lanes = [{kind: fault for kind, fault in lane.items() if kind in self.counts} for lane in LANES]
        with ThreadPoolExecutor(len(lanes)) as pool:
            running = [pool.submit(self._deal, rig, lane, number) for number, lane in enumerate(lanes) if lane]
            try:
                while running:
                    done, running = wait(running, 1, FIRST_EXCEPTION)
                    rig.assert_alive()
                    for lane in done:
                        lane.result()
            finally:
                self._failed.set()

    def _deal(self, rig, lane, number):
        rng, misses = random.Random(f"{self._seed}/{number}"), Counter()
        while due := [kind for kind in rng.sample(list(lane), len(lane)) if self._is_due(kind)]:
            for kind in filter(self._is_due, due):
                if lane[kind](rig, random.Random(rng.random())):
                    self.counts[kind] += 1
                    misses[kind] = 0
                    self._report(f"{self.counts.total():4} {kind}")
                else:
                    misses[kind] += 1
                    assert misses[kind] < MOST_MISSES, f"{kind} does not take effect"
                rig.traffic.wait_for_a_move()  # faults prove little while nothing is being counted

    def _is_due(self, kind):
        return not self._failed.is_set() and (self.counts.total() < self._faults or not self.counts[kind])
