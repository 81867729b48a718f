"""Takes one protection out of the commit, and puts the plausible shortcut in its place."""

import pickle
import uuid
from types import SimpleNamespace

from streams.kafka.producer import Producer
from streams.kafka.reader import END, log_offset
from streams.kafka.topics import Topics
from streams.worker.commit import Turn


def around(owner, name):
    """Replaces a method with the decorated function, whose first argument is the method as it was."""
    method = getattr(owner, name)
    return lambda wrapper: setattr(owner, name, lambda *args, **options: wrapper(method, *args, **options))


def without_fence(_folder):
    """Each turn has a transactional id of its own."""
    Topics.transactional_id = lambda *_: uuid.uuid4().hex


def without_marker(_folder):
    """The changelog is read up to the end that its leader reports."""
    Turn._mark = lambda turn: log_offset(turn._client, turn._changelog, END)


def without_cursor(folder):
    """Positions are saved beside the transaction, before the next one, as a consumer group's offsets would be."""

    def file(turn):
        return folder / "cursors-{}-{}".format(*turn._changelog)

    @around(Turn, "_commit")
    async def _(commit, turn):
        await commit(turn)
        draft = folder / uuid.uuid4().hex
        draft.write_bytes(pickle.dumps(turn._partition.committed))
        draft.rename(file(turn))

    @around(Turn, "_restore")
    async def _(restore, turn, end):
        await restore(turn, end)
        if file(turn).exists():
            turn._cursors |= pickle.loads(file(turn).read_bytes())


def without_transaction(_folder):
    """Each partition's records are stored on their own, and the changelog's last."""

    @around(Producer, "commit")
    async def _(commit, producer, outbox):
        ends, changelog = {}, getattr(producer, "changelog", None)
        for part in sorted(outbox.batches().items(), key=lambda part: part[0] == changelog):
            ends |= await commit(producer, SimpleNamespace(batches=dict([part]).copy))
        return ends


MUTATIONS = {
    "fence": without_fence,
    "marker": without_marker,
    "cursor": without_cursor,
    "transaction": without_transaction,
}
