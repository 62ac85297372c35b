"""`--output DIR` and `--overwrite`, for every command that writes a folder of results."""

import shlex
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from glmmkit.cli.common import finish
from glmmkit.cli.options import option
from glmmkit.errors import InputError


def command_line() -> str:
    return shlex.join(["glmmkit", *sys.argv[1:]])


@dataclass
class Saving:
    output: Annotated[
        Path | None, option("Output", "Write tables, JSON and an HTML report.", metavar="DIR")
    ] = None
    overwrite: Annotated[bool, option("Output", "Replace files that exist.", "--overwrite")] = False

    def check(self) -> None:
        """Before the run, which may be long."""
        if self.output:
            from glmmkit.data.output import prepare_folder

            prepare_folder(self.output, self.overwrite)

    def finish(
        self, result: Any, text: str, notes: Iterable[str], *, sound: bool = True, **more: Any
    ) -> None:
        """Call `result.save(folder, overwrite, call=..., **more)` if asked to, and print.

        A file that cannot be written does not cost the result.
        """
        try:
            if self.output:
                result.save(self.output, self.overwrite, call=command_line(), **more)
        except InputError:
            finish(text, notes)
            raise
        finish(text, notes, sound=sound)
