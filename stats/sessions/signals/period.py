"""The counters that one minute, or one older quarter of an hour, has gained since the last report."""

from mypy_extensions import mypyc_attr

from stats.sessions.price import Price
from stats.sessions.signals.label_sets import LabelSet

Source = tuple[str | None, str | None]  # a model, and its provider as the event named it


@mypyc_attr(acyclic=True)
class Outcomes:
    """Calls and their errors. The excess ones came while their session's allowance was used up."""

    __slots__ = ("calls", "errors", "excess_calls", "excess_errors")

    def __init__(self) -> None:
        self.calls = self.errors = self.excess_calls = self.excess_errors = 0

    def numbers(self) -> list[int]:
        return [self.calls, self.errors, self.calls - self.excess_calls, self.errors - self.excess_errors]


@mypyc_attr(acyclic=True)
class ModelUse:
    """The requests to one model, and the prompts of their turns."""

    __slots__ = ("price", "prompt_tokens", "read_tokens", "requests", "turns", "written_tokens")

    def __init__(self) -> None:
        self.requests = Outcomes()
        self.turns = self.prompt_tokens = self.read_tokens = self.written_tokens = 0
        self.price: Price | None = None  # the latest, which is near enough for an estimate


@mypyc_attr(acyclic=True)
class Cell:
    """What the sessions of one label set have done."""

    __slots__ = ("models", "tools")

    def __init__(self) -> None:
        self.tools: dict[str, Outcomes] = {}
        self.models: dict[str | None, dict[str | None, ModelUse]] = {}  # by provider and model


class Period:
    """The cells by their labels. Only a recent minute also has single sessions' errors and spending."""

    __slots__ = ("cells", "errors", "spenders")

    def __init__(self) -> None:
        self.cells: dict[LabelSet, Cell] = {}
        # By the session, its labels, the tool or the source of a request, and the kind of error.
        self.errors: dict[tuple[str, LabelSet, str | Source, str | None], int] = {}
        # With all that each has spent in the minute, and its latest model.
        self.spenders: dict[str, tuple[int, LabelSet, str | None]] = {}

    def cell(self, labels: LabelSet) -> Cell:
        if (cell := self.cells.get(labels)) is None:
            cell = self.cells[labels] = Cell()
        return cell

    def tool(self, labels: LabelSet, name: str) -> Outcomes:
        tools = self.cell(labels).tools
        if (outcomes := tools.get(name)) is None:
            outcomes = tools[name] = Outcomes()
        return outcomes

    def model(self, labels: LabelSet, model: str | None, provider: str | None) -> ModelUse:
        by_provider = self.cell(labels).models
        if (models := by_provider.get(provider)) is None:
            models = by_provider[provider] = {}
        if (use := models.get(model)) is None:
            use = models[model] = ModelUse()
        return use
