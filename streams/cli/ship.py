"""`agenttally ship`: sends transcripts to Kafka, without their content."""

import asyncio
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated

from typer import Option

from stats.decoder import convert_event, encode_event
from stats.message import Rejected
from streams.cli import flags
from streams.cli.terminal import say
from streams.errors import WrongCall
from streams.ingest.files import paths_or_default, read_events
from streams.ingest.problems import Problems
from streams.ingest.shipper import Shipment, ship
from streams.settings import Settings, load_settings

Labels = Annotated[
    list[str] | None, Option("--label", metavar="NAME=VALUE", help="A label for every event. May be repeated.")
]
DryRun = Annotated[bool, Option("--dry-run", help="Print the events as JSON Lines, and send nothing.")]


def run(
    paths: flags.Paths = None,
    kafka: flags.Kafka = None,
    label: Labels = None,
    dry_run: DryRun = False,
    prefix: flags.Prefix = None,
    events_topic: flags.EventsTopic = None,
    create_topics: flags.CreateTopics = None,
    config: flags.Config = None,
) -> int:
    """Send transcripts to Kafka, without their content, and exit when all is stored. Sending twice is harmless.

    With no path, it takes the folders of the agents found on this machine.
    """
    settings = load_settings(config, kafka=kafka, prefix=prefix, events_topic=events_topic, create_topics=create_topics)
    labels = parse_labels(label or ())
    if dry_run:
        return _print_events(paths_or_default(paths), labels)
    if settings.kafka is None:
        raise WrongCall("ship needs --kafka HOST:PORT, or --dry-run to print the events")
    shipment = asyncio.run(_send(paths_or_default(paths), labels, settings))
    say(f"stored {shipment.events} event{'' if shipment.events == 1 else 's'} in {settings.events_topic}")
    return 1 if shipment.problems else 0


def parse_labels(pairs: Sequence[str]) -> dict[str, str]:
    labels = {}
    for pair in pairs:
        name, _, value = (part.strip() for part in pair.partition("="))
        if not name or not value:
            raise WrongCall(f"--label takes NAME=VALUE, such as team=web, not {pair!r}")
        labels[name] = value
    try:
        convert_event({"role": "user", "labels": labels})
    except Rejected as reason:
        raise WrongCall(f"bad --label: {reason}") from None
    return labels


def _print_events(paths: Sequence[Path], labels: Mapping[str, str]) -> int:
    problems = Problems(say)
    for event in read_events(paths, problems, labels):
        sys.stdout.buffer.write(encode_event(event) + b"\n")
    return 1 if problems.count else 0


async def _send(paths: Sequence[Path], labels: Mapping[str, str], settings: Settings) -> Shipment:
    # Imported late, since a dry run has no use for a Kafka client.
    from streams.kafka.sender import EventSender

    async with EventSender(settings) as sender:
        return await ship(paths, sender, labels=labels, report=say)
