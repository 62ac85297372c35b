"""Slice moves of several nodes at once, where single-site updates would creep.

Two kinds share one kernel. A few correlated nodes move along the slow directions that burn-in
finds. And a location or scale moves with its latent children carried along at their standardised
values, which interweaves the non-centred form with the centred (Yu and Meng 2011).
Burn-in drops a move that shifts the chain little, beside what the rest of a sweep does.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import types

from glmmkit.arrays import Bools, Floats, Ints
from glmmkit.bayes.graph import Graph
from glmmkit.bayes.graph.program import Kind
from glmmkit.bayes.samplers.moments import MomentKeeper, Moments, observe
from glmmkit.bayes.samplers.sampler import (
    Claim,
    Sampler,
    Step,
    freed,
    placed,
    steps_out,
    tuned,
    tuning,
)
from glmmkit.bayes.tape import Chain, Tape, run
from glmmkit.numerics.jit import inline
from glmmkit.numerics.native import FLOATS, Packed, Pointer, address_of, shift
from glmmkit.numerics.slice import Target, log_density, slice_step

_TARGET, _DIRECTION, _DIRECTIONS = range(3)  # the entries of `control`
_MOST_DRIVERS, _MOST_DIRECTIONS, _MOST_CARRIERS = 40, 10, 24
_SLOW = 0.2  # a direction's conditional variance, as a share of its marginal variance
_USEFUL = 0.3  # a move's squared jumps, as a share of those of the rest of the sweep
_DRAWS_PER_DRIVER = 20


class _Carried(NamedTuple):
    """Nodes at values[mean] + standard × values[scale] ** -power."""

    length: int
    cells: Pointer
    mean: Pointer
    scale: Pointer
    power: Pointer
    standard: Pointer


class _Joint(NamedTuple):
    """The tape's segments: functions of the drivers, functions of the carried nodes, terms."""

    chain: Chain
    tape: Tape
    length: int
    cells: Pointer
    lower: Pointer
    upper: Pointer
    free: Pointer  # the drivers on the scale of `freed`, now and after this move's last turn
    directions: Pointer
    width: Pointer
    carried: _Carried
    control: Pointer
    moments: Moments
    jumps: Pointer  # of the first driver, squared: by this move, and between its turns


@inline
def _spread(values: Pointer, carried: _Carried, k: int) -> float:
    scale = values[carried.scale[k]]
    return 1.0 / (math.sqrt(scale) if carried.power[k] == 0.5 else scale)


def _along(address: Pointer, t: float, result: Pointer) -> None:
    joint = address[0]
    chain, carried, values = joint.chain, joint.carried, joint.chain.values
    direction, jacobian = shift(joint.directions, joint.control[_DIRECTION] * joint.length), 0.0
    for k in range(joint.length):
        x, slope = placed(joint.free[k] + t * direction[k], joint.lower[k], joint.upper[k])
        values[joint.cells[k]] = x
        jacobian += slope if joint.lower[k] < x < joint.upper[k] else math.nan
    run(joint.tape, 0, chain)
    spread = log_spread = 0.0
    for k in range(carried.length):
        if (
            k == 0
            or carried.scale[k] != carried.scale[k - 1]
            or carried.power[k] != carried.power[k - 1]
        ):
            spread = _spread(values, carried, k)
            log_spread = math.log(spread)
        values[carried.cells[k]] = values[carried.mean[k]] + carried.standard[k] * spread
        jacobian += log_spread
    run(joint.tape, 1, chain)
    result[0] = jacobian + run(joint.tape, 2, chain)


def _move(address: Pointer) -> None:
    joint = address[0]
    chain, carried, free, count = joint.chain, joint.carried, joint.free, joint.length
    if not (tuning(chain) or joint.control[_DIRECTIONS]):
        return
    for k in range(count):
        free[k] = freed(chain.values[joint.cells[k]], joint.lower[k], joint.upper[k])
    for k in range(carried.length if joint.control[_DIRECTIONS] else 0):
        distance = chain.values[carried.cells[k]] - chain.values[carried.mean[k]]
        carried.standard[k] = distance / _spread(chain.values, carried, k)
    target, before = Target(joint.control[_TARGET], address_of(address)), free[0]
    joint.control[_DIRECTION] = 0
    height = log_density(target, 0.0) if joint.control[_DIRECTIONS] else 0.0
    for d in range(joint.control[_DIRECTIONS]):
        joint.control[_DIRECTION] = d
        t, height = slice_step(target, chain.rng, 0.0, height, joint.width[d], steps_out(chain))
        joint.width[d] = tuned(chain, joint.width[d], 5.0 * abs(t))
        for k in range(count):
            free[k] += t * joint.directions[d * count + k]
    joint.jumps[0] += (free[0] - before) ** 2
    joint.jumps[1] += (before - free[count]) ** 2
    free[count] = free[0]
    if tuning(chain):
        observe(joint.moments, free)


class JointSampler(Sampler):
    """Moves the `drivers`. If there are `children`, which are nodes, one driver carries them."""

    def __init__(self, graph: Graph, drivers: Ints, children: Ints) -> None:
        network, nodes = graph.network, graph.node_of(drivers)
        self.graph, self.drivers = graph, drivers
        self.limits = graph.values[graph.nodes.lower[nodes]], graph.values[graph.nodes.upper[nodes]]
        self.carried = graph.nodes.first[children], *_locations_and_scales(graph, children)
        self.first, self.second = (
            network.downstream(network.producers(cells), network.is_function)
            for cells in (drivers, self.carried[0])
        )
        self.terms = (self.first | self.second) & graph.active
        self.directions = np.ones((min(len(drivers), _MOST_DIRECTIONS), len(drivers)))
        self.moments = MomentKeeper(len(drivers))
        self.states: list[_Joint] = []
        self._windows = 0

    def keep_current(self, current: Bools) -> None:
        """Say which functions every sampler must keep up to date."""
        parts = [
            np.flatnonzero(part)
            for part in (self.first & current, self.second & current, self.terms)
        ]
        segment = np.repeat(np.arange(3), [len(part) for part in parts])
        self.tape = self.graph.network.tape(np.concatenate(parts), segment, 3)

    def steps(self, chains: list[Chain]) -> list[list[Step]]:
        count, carries, steps = len(self.drivers), len(self.carried[0]), []
        for chain in chains:
            control = np.zeros(3, np.int64)
            state = _Joint(
                chain,
                self.tape,
                length=count,
                cells=self.drivers,
                lower=self.limits[0],
                upper=self.limits[1],
                free=np.zeros(count + 1),
                directions=self.directions,
                width=np.full(len(self.directions), 3.0),
                carried=_Carried(carries, *self.carried, np.zeros(carries)),
                control=control,
                moments=self.moments.add_chain(),
                jumps=np.zeros(2),
            )
            self.states.append(state)
            packed = Packed(state)
            control[_TARGET] = packed.entry(_along, types.float64, FLOATS)
            steps.append([Step(_move, packed)])
        return steps

    def adapt(self, sweeps: int) -> None:
        draws, covariance = self.moments.take()
        own, others = np.sum([state.jumps for state in self.states], axis=0)
        used = self.states[0].control[_DIRECTIONS]
        if len(self.carried[0]):
            # Not at first: far from the posterior, these moves can run off along a plateau.
            used = self._windows == 2 or (used and own > _USEFUL * others)
        elif draws >= _DRAWS_PER_DRIVER * len(self.drivers):
            slow = _slow_directions(covariance)
            used = min(len(slow), len(self.directions))
            self.directions[:used] = slow[:used]
        self._windows += 1
        for state in self.states:
            state.jumps[:], state.control[_DIRECTIONS] = 0.0, used

    @property
    def claims(self) -> list[Claim]:
        if not (self.states and self.states[0].control[_DIRECTIONS]):
            return []
        if len(self.carried[0]):
            reason = f"it also moves with {self.graph.summary(self.carried[0])} standardised"
            return [Claim(self.drivers, "non-centred slice", reason)]
        return [Claim(self.drivers, "joint slice", "burn-in found that they move slowly together")]


def _slow_directions(covariance: Floats) -> Floats:
    """Gibbs sampling relaxes along an eigenvector of the precision, scaled to a unit diagonal, at a
    rate of about its eigenvalue (Roberts and Sahu 1997). Each has its marginal length."""
    sd = np.sqrt(covariance.diagonal())
    correlation = covariance / sd / sd[:, None]
    if not np.isfinite(correlation).all():
        return covariance[:0]
    precision = np.linalg.inv(correlation + 1e-9 * np.eye(len(sd)))
    scale = np.abs(precision.diagonal()) ** -0.5
    rates, vectors = np.linalg.eigh(precision * scale * scale[:, None])
    slow = (rates > 0) & (rates < _SLOW)
    return (vectors[:, slow] / np.sqrt(rates[slow])).T * scale * sd


def _locations_and_scales(graph: Graph, nodes: Ints) -> tuple[Ints, Ints, Floats]:
    mean, scale = np.zeros((2, len(nodes)), np.int64)
    power = np.zeros(len(nodes))
    for number in np.unique(graph.nodes.plate[nodes]):
        plate, mine = graph.plates[number], graph.nodes.plate[nodes] == number
        rows, (location, spread, *_) = nodes[mine] - plate.nodes[0], plate.parameters.values()
        mean[mine], scale[mine] = location.take(rows).first, spread.take(rows).first
        power[mine] = plate.distribution.scale_power
    return mean, scale, power


def joint_samplers(graph: Graph, in_blocks: Ints, pinned: Ints) -> list[JointSampler]:
    """`in_blocks` are cells that are not carried, and `pinned` those that may not move at all."""
    network, nodes = graph.network, graph.nodes
    free = graph.free_scalars
    free[graph.node_of(pinned)] = False
    latent = free & graph.by_node(
        bool(p.distribution.scale_power) and not p.bounds for p in graph.plates
    )
    latent[graph.node_of(in_blocks)] = False
    # Nodes of small statements first: they are the shared parameters.
    crowd = np.bincount(nodes.plate, free, len(graph.plates))[nodes.plate]
    shared = np.flatnonzero(free)[np.argsort(crowd[free], kind="stable")]
    if len(shared) > _MOST_DRIVERS:
        shared = shared[crowd[shared] < crowd[shared[_MOST_DRIVERS]]]
    found, is_birth = [], network.kind == Kind.BIRTH
    drivers = nodes.first[shared]
    if len(drivers) > 1 and not np.isin(drivers, in_blocks).all():
        found.append(JointSampler(graph, drivers, shared[:0]))
    for cell in drivers[:_MOST_CARRIERS] if latent.sum() > 2 else ():
        source = network.producers(np.array([cell]))
        born = network.downstream(source, network.is_function) & is_birth & ~source
        children = np.flatnonzero(latent & born[nodes.birth])
        if len(children) > 2 and not _are_related(graph, children):
            found.append(JointSampler(graph, np.array([cell]), children))
    return found


def _are_related(graph: Graph, nodes: Ints) -> bool:
    """Whether one of these nodes is a parent of another."""
    network = graph.network
    own = network.producers(graph.nodes.first[nodes])
    changed = own | (network.downstream(own, network.is_function) & network.is_function)
    return bool((changed[network.edge_source] & own[network.links.reader]).any())
