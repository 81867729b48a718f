"""`agenttally worker`: one worker, on a Kafka that is already there."""

from typing import Annotated

from typer import Option

from streams.cli import flags
from streams.cli.running import run_until_stopped, start_logging
from streams.prices import load_prices
from streams.settings import load_settings
from streams.worker.status import Status

AcceptGap = Annotated[
    bool, Option("--accept-gap", help="Go on after events were lost to retention, and record the gap in the rejects.")
]


def run(
    kafka: flags.Kafka = None,
    prefix: flags.Prefix = None,
    events_topic: flags.EventsTopic = None,
    create_topics: flags.CreateTopics = None,
    data_dir: flags.DataDir = None,
    prices: flags.Prices = None,
    accept_gap: AcceptGap = False,
    config: flags.Config = None,
) -> None:
    """Fold events into each session's figures and the fleet's total. Start more workers to share the work."""
    from streams.worker.worker import run_worker  # late, so that the help does not wait for Faust

    settings = load_settings(
        config,
        kafka=kafka,
        prefix=prefix,
        events_topic=events_topic,
        create_topics=create_topics,
        data_dir=data_dir,
        prices=prices,
    )
    start_logging()
    run_until_stopped(run_worker(settings, load_prices(settings.prices), Status(), accept_gap=accept_gap))
