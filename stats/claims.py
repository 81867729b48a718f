"""Which session a fleet-wide id belongs to."""

import msgspec

from stats.decoder import Event
from stats.fold import turn_output
from stats.rows import Rows, encode, sealed_key
from stats.session import NOT_A_TURN

_decode_claim = msgspec.json.Decoder(tuple[str, int]).decode


def claim(event: Event, session: str, rows: Rows) -> str | None:
    """The session that a unique event counts in, which is the first to send its id. None if it holds nothing new."""
    key, output = sealed_key("claim", event.id or ""), turn_output(event)
    if (held := rows.get(key)) is not None:
        session, largest = _decode_claim(held)
        if largest == NOT_A_TURN or output <= largest:
            return None
    rows.seal(key, encode((session, output)))
    return session
