"""What the journal stores of one commit."""

import msgspec
from msgspec import Struct

from stats.events.decoder import Event
from stats.prices.rates import Rates

Noted = tuple[str, Event, int]  # with the name of its session, and the time that it counts at
LookUp = tuple[str, str | None, str | None, int, str | None]


class Entry(Struct, array_like=True):
    """The events of one commit, with the policy that their fold depended on."""

    revision: int
    moments: list[int]
    rates: list[tuple[LookUp, Rates | None]]  # the new ones; `with_signals` all, since earlier entries are dropped
    events: msgspec.Raw  # a list of `Noted`
    with_signals: bool = False  # whether the commit reported alerting's signals so far


decode_entry = msgspec.json.Decoder(Entry).decode
decode_noted = msgspec.json.Decoder(list[Noted]).decode
