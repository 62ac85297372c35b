"""The commands that show data: `glmmkit examples` and `glmmkit describe`."""

import shlex

from glmmkit.cli.common import AsJson, finish
from glmmkit.cli.options import Data, Reading


def examples(as_json: AsJson = False) -> None:
    """List the bundled data sets, each with a model to try."""
    import json

    from glmmkit.data.examples import EXAMPLES

    if as_json:
        listed = {name: e._asdict() | {"options": dict(e.options)} for name, e in EXAMPLES.items()}
        return finish(json.dumps(listed, indent=2))
    entries = []
    for name, example in EXAMPLES.items():
        options = [
            f"--{key.replace('_', '-')} {shlex.quote(value)}"
            for key, value in example.options.items()
        ]
        call = " ".join([f'glmmkit fit example:{name} "{example.formula}"', *options]).replace(
            "'", '"'
        )
        entries.append(f"{name}: {example.description}\n  {example.credit}\n  {call}")
    return finish("\n\n".join(entries))


def describe(data: Data, *, reading: Reading, as_json: AsJson = False) -> None:
    """Show a table as it was read: types, missing values, levels, statistics and odd cells."""
    from glmmkit.data.describe import describe as describe_table
    from glmmkit.report.description import summarise_table
    from glmmkit.report.text import to_json

    found = describe_table(reading.read(data))
    finish(to_json({"format": 1, **found.to_dict()}) if as_json else summarise_table(found))
