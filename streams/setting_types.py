"""The types that settings are made of."""

import os
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict


def absolute(path: Path) -> Path:
    # Path.expanduser raises on an unknown ~name, which a shell would leave as it is.
    return Path(os.path.expanduser(path)).absolute()  # noqa: PTH111


UserPath = Annotated[Path, AfterValidator(absolute)]


class Table(BaseModel):
    """The base of a nested table of the settings file."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)
