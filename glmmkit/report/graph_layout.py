"""Where the nodes and plates of a model's graph go on the page, in inches.

Parents lie in rows above their children. A plate is packed first and then moves as one piece, so
nothing strays into a plate that it does not belong to.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from glmmkit.bayes.language.rewriting import parts, walk
from glmmkit.bayes.language.writing import expression_text, loop_text
from glmmkit.bayes.statements import Logical, Loop, Statement
from glmmkit.errors import InputError
from glmmkit.model.expression import Name

MAX_NODES = 200
NODE_HEIGHT, PLATE_MARGIN, PLATE_FOOT = 0.34, 0.1, 0.22
_GAP, _LETTER = 0.2, 0.072

Kind = Literal["unknown", "observed", "logical", "constant"]


@dataclass(eq=False)
class Box:
    """A node or, if it has `members`, a plate. `x` is its centre."""

    label: str
    kind: Kind | None = None
    members: list["Box"] = field(default_factory=list)
    width: float = 0.0
    x: float = 0.0
    rows: tuple[int, int] = (0, 0)
    top: float = 0.0
    bottom: float = 0.0

    def everything(self) -> Iterator["Box"]:
        yield self
        for member in self.members:
            yield from member.everything()


Edge = tuple[Box, Box]


def lay_out(statements: Sequence[Statement], data: Collection[str]) -> tuple[Box, list[Edge]]:
    """The page, as a plate that holds all the rest, and the arrows from parent to child."""
    page, edges = _boxes(statements, data)
    nodes = [box for box in page.everything() if box.kind]
    if len(nodes) > MAX_NODES:
        raise InputError(f"the graph has {len(nodes)} nodes, past the {MAX_NODES} that are drawn")
    _assign_rows(nodes, edges)
    neighbours: dict[Box, list[Box]] = {node: [] for node in nodes}
    for parent, child in edges:
        neighbours[parent].append(child)
        neighbours[child].append(parent)
    # Packing is greedy, so it is repeated from shaken starts and the tidiest result is kept.
    long_edges = [(parent, child) for parent, child in edges if child.rows[0] > parent.rows[0] + 1]
    generator, tried = np.random.default_rng(0), []
    for attempt in range(max(8, 3000 // len(nodes))):
        if attempt % 4 == 0:
            for node in nodes:
                node.x = generator.normal()
        _pack(page, neighbours)
        cost = page.width + sum((parent.x - child.x) ** 2 for parent, child in edges) / 4
        cost += sum(_lies_on(edge, node) for edge in long_edges for node in nodes)
        tried.append((cost, [(box.x, box.width) for box in page.everything()]))
    for box, (x, width) in zip(page.everything(), min(tried)[1], strict=True):
        box.x, box.width = x, width
    _assign_heights(page)
    return page, edges


def _lies_on(edge: Edge, node: Box) -> bool:
    parent, child = edge
    way = (node.rows[0] - parent.rows[0]) / (child.rows[0] - parent.rows[0])
    return (
        0 < way < 1 and abs(parent.x + way * (child.x - parent.x) - node.x) < node.width / 2 + 0.1
    )


def _boxes(statements: Sequence[Statement], data: Collection[str]) -> tuple[Box, list[Edge]]:
    """A node for each array, drawn in the plates of its most deeply nested statement."""
    homes: dict[str, tuple[Name, tuple[Loop, ...]]] = {}
    kinds: dict[str, Kind] = {}
    computed = {statement.target for statement in statements if isinstance(statement, Logical)}
    for statement in sorted(statements, key=lambda statement: -len(statement.loops)):
        name = statement.target.name
        homes.setdefault(name, (statement.target, statement.loops))
        if isinstance(statement, Logical):
            kinds.setdefault(name, "logical")
        else:
            is_observed = name in data or statement.target in computed  # a data transformation
            kinds[name] = "observed" if is_observed else "unknown"
    arrows: dict[tuple[str, str], None] = {}
    for statement in statements:
        counters = {loop.counter for loop in statement.loops}
        limits = {
            id(part)
            for part, _ in walk(end for at in statement.loops for end in (at.first, at.last))
        }
        for part, _ in parts(statement):
            if not isinstance(part, Name) or id(part) in limits or part is statement.target:
                continue
            if part.indices or part.name not in counters:
                used = {inner for inner, _ in walk(part.indices)}
                loops = tuple(loop for loop in statement.loops if Name(loop.counter) in used)
                if part.name not in kinds and len(loops) >= len(
                    homes.get(part.name, (part, ()))[1]
                ):
                    homes[part.name] = part, loops
                arrows[part.name, statement.target.name] = None

    page = Box("")
    plates: dict[tuple[Loop, ...], Box] = {(): page}
    nodes: dict[str, Box] = {}
    for name, (reference, loops) in homes.items():
        key: tuple[Loop, ...] = ()
        for loop in loops:
            outer, key = plates[key], (*key, loop)
            if key not in plates:
                plates[key] = Box(loop_text(loop))
                outer.members.append(plates[key])
        label = expression_text(reference).replace(" ", "")
        label = label if len(label) <= len(name) + 12 else name
        nodes[name] = Box(label, kinds.get(name, "constant"), width=0.3 + _LETTER * len(label))
        plates[key].members.append(nodes[name])
    return page, [(nodes[parent], nodes[child]) for parent, child in arrows if parent != child]


def _assign_rows(nodes: list[Box], edges: list[Edge]) -> None:
    """Each node lies just above its highest child. An arrow that closes a cycle is left out."""
    children: dict[Box, list[Box]] = {node: [] for node in nodes}
    for parent, child in edges:
        children[parent].append(child)
    finished: list[Box] = []  # children first
    seen: set[Box] = set()

    def visit(node: Box) -> None:
        if node not in seen:
            seen.add(node)
            for child in children[node]:
                visit(child)
            children[node] = [child for child in children[node] if child in finished]
            finished.append(node)

    for node in reversed(nodes):
        visit(node)
    row = dict.fromkeys(nodes, 0)
    for node in reversed(finished):
        for child in children[node]:
            row[child] = max(row[child], row[node] + 1)
    for node in finished:
        row[node] = min((row[child] - 1 for child in children[node]), default=row[node])
    for node in finished:  # a quantity that is only derived follows its parents down
        if not children[node]:
            row[node] = max((row[at] + 1 for at in nodes if node in children[at]), default=0)
    for node in nodes:
        node.rows = (row[node], row[node])


def _pack(plate: Box, neighbours: dict[Box, list[Box]]) -> None:
    """Put each member, the largest first, in the free place nearest to its neighbours."""
    for member in plate.members:
        if member.members:
            _pack(member, neighbours)
    placed: list[Box] = []
    for member in sorted(plate.members, key=lambda box: (box.rows[0] - box.rows[1], box.x)):
        inside = list(member.everything())
        pulls = [
            other.x - box.x
            for box in inside
            for other in neighbours.get(box, ())
            if other not in inside
        ]
        wanted = member.x + (sum(pulls) / len(pulls) if pulls else -member.x)
        taken = [
            (box.x, (box.width + member.width) / 2 + _GAP)
            for box in placed
            if box.rows[0] <= member.rows[1] and member.rows[0] <= box.rows[1]
        ]
        options = [wanted, *(x + side * reach for x, reach in taken for side in (-1, 1))]
        free = [at for at in options if all(abs(at - x) > reach - 1e-9 for x, reach in taken)]
        shift = min(free, key=lambda at: abs(at - wanted)) - member.x
        for box in inside:
            box.x += shift
        placed.append(member)
    left = min(box.x - box.width / 2 for box in placed)
    right = max(box.x + box.width / 2 for box in placed)
    plate.x = (left + right) / 2
    plate.width = max(right - left, _LETTER * len(plate.label)) + 2 * PLATE_MARGIN
    plate.rows = (min(box.rows[0] for box in placed), max(box.rows[1] for box in placed))


def _assign_heights(page: Box) -> None:
    """Rows are spaced to leave room for the edges of the plates that end or begin between them."""
    boxes = list(page.everything())[::-1]  # members before their plates
    above: dict[Box, float] = {}
    below: dict[Box, float] = {}
    for box in boxes:
        first = [above[at] + PLATE_MARGIN for at in box.members if at.rows[0] == box.rows[0]]
        last = [below[at] + PLATE_FOOT for at in box.members if at.rows[1] == box.rows[1]]
        above[box], below[box] = (max(edge, default=NODE_HEIGHT / 2) for edge in (first, last))
    centres = [0.0]
    for row in range(page.rows[1]):
        room = max((below[box] for box in boxes if box.rows[1] == row), default=0)
        room += max(
            (above[box] for box in boxes if box.rows[0] == row + 1 and box is not page), default=0
        )
        centres.append(centres[-1] - max(0.8, room + 0.15))
    for box in boxes:
        box.top, box.bottom = centres[box.rows[0]] + above[box], centres[box.rows[1]] - below[box]
