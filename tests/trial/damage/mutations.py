"""Takes out one of the protections against damage."""

import asyncio

from stats.fleet.agreement import Agreement
from streams.cli import rebuilding
from streams.ingest.sending.kafka_sender import EventSender
from streams.kafka.embedded import broker
from streams.topics.recount import Recount
from streams.worker.engine.ledger import SERIAL_KEY, Ledger
from tests.trial.mutations import around


def without_serials(_folder):
    """The serials in the queues are passed over."""
    around(Ledger, "without_serials")(lambda _, __, ___, block: [one for one in block if one.key != SERIAL_KEY])
    without_audit(_folder)  # which would find it too, but only after the wrong total was shown


def without_ends(_folder):
    """The output logs are taken to be as long as they should be."""
    around(Ledger, "check_outputs")(lambda *_: asyncio.sleep(0))
    around(Ledger, "committed")(lambda *_: None)


def without_audit(_folder):
    around(Agreement, "note")(lambda *_: None)


def without_mending(_folder):
    """The broker is started on its files as they are."""
    broker.mend = lambda *_: []


def without_forgetting(_folder):
    """Positions are trusted after a stop that was not clean."""
    rebuilding.forget_saved_since = lambda *_: None


def without_refill(_folder):
    """Positions still apply after events were lost."""
    around(EventSender, "_look_for_losses")(lambda *_: asyncio.sleep(0))


def without_holes(_folder):
    """A recount does not read the events before it clears the figures."""
    around(Recount, "_find_holes")(lambda *_: asyncio.sleep(0))


def without_start(_folder):
    """`up` rebuilds though the oldest events are gone."""
    around(Recount, "_refuse_lost_start")(lambda *_: asyncio.sleep(0))


# Each with the case of `tests.trial.damage` that then fails.
DAMAGE_MUTATIONS = {
    "serials": (without_serials, "tail-sessions-no-cache"),
    "ends": (without_ends, "tail-minutes"),
    "audit": (without_audit, "audited"),
    "mending": (without_mending, "zeroed-checkpoints"),
    "forgetting": (without_forgetting, "newer-positions"),
    "refill": (without_refill, "cluster-events-tail"),
    "holes": (without_holes, "cluster-events-byte"),
    "start": (without_start, "start-is-gone"),
}
