"""Which session a fleet-wide id belongs to."""

import msgspec

from stats.decoder import Event
from stats.fold import turn_output
from stats.rows import Rows, encode, sealed_key
from stats.session import NOT_A_TURN

# A unique event whose id is another's with this ending counts in that one's session. So a result joins its call
# even when each was first sent from another copy of the history.
RESULT_ENDING = "#result"
# The claim of an id whose result overtook it. It is below every output, so the event is new when it comes.
_RESERVED = NOT_A_TURN - 1

_decode_claim = msgspec.json.Decoder(tuple[str, int]).decode


def claim(event: Event, session: str, rows: Rows) -> str | None:
    """The session that a unique event counts in, which is the first to send its id. None if it holds nothing new."""
    event_id = event.id or ""
    key, output = sealed_key("claim", event_id), turn_output(event)
    if (held := rows.get(key)) is not None:
        session, largest = _decode_claim(held)
        if largest == NOT_A_TURN or output <= largest:
            return None
    elif event_id.endswith(RESULT_ENDING):
        leading_key = sealed_key("claim", leading_id(event_id))
        if held := rows.get(leading_key):
            session = _decode_claim(held)[0]
        else:
            rows.seal(leading_key, encode((session, _RESERVED)))
    rows.seal(key, encode((session, output)))
    return session


def leading_id(event_id: str) -> str:
    """The id whose claim this one's must be kept beside, which for most is itself."""
    return event_id.removesuffix(RESULT_ENDING)
