"""The commands that show data: `glmmkit examples` and `glmmkit describe`."""

import shlex

from glmmkit.cli.common import AsJson, finish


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
