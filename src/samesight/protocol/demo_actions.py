"""The actions of a recording, moved to the observations that they answered."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from samesight import limits
from samesight.errors import ProtocolError
from samesight.protocol.messages_pb2 import AgentActionProto
from samesight.specs import ActionSpec, ActionTuple, Bools

StoredAction = tuple[list[float], list[float]]
"""Continuous values and discrete choices. Both are empty in a record that has no action."""


@dataclass(frozen=True)
class PairedActions:
    spec: ActionSpec
    actions: ActionTuple
    has_action: Bools
    invalid: int
    """How many decisions were left out for being outside their branch or not finite."""


def stored_action(proto: AgentActionProto, declared: ActionSpec) -> StoredAction:
    if proto.continuous_actions or proto.discrete_actions:
        return proto.continuous_actions[:], list(proto.discrete_actions[:])
    values = proto.vector_actions_deprecated[:]
    split = declared.continuous_size if declared.discrete_branches else len(values)
    return values[:split], values[split:]


def pair_actions(
    stored: Sequence[StoredAction], declared: ActionSpec, done: Bools, agent_id: NDArray[np.int32], mask_size: int
) -> PairedActions:
    """Give each record the action taken after its observation, which Unity stores in the next record."""
    present = np.array([bool(continuous or discrete) for continuous, discrete in stored])
    continuous, discrete = _as_arrays(stored, present, declared)
    # Some of Unity's 2019 samples were converted from an older format, and the conversion already moved the actions.
    # That left their last record without one.
    already_moved = agent_id[0] < 0 and present[:-1].all() and not present[-1]
    if not already_moved:
        present, continuous, discrete = map(_moved_up, (present, continuous, discrete))
    # A disabled agent leaves no terminal record and returns under a new id. Old packages changed the id at the end.
    carries_on = np.append((agent_id[1:] == agent_id[:-1]) | done[1:], False)
    decided = present & ~done & carries_on

    branches = declared.discrete_branches
    usable = np.isfinite(continuous).all(1) & ((discrete >= 0) & (discrete < limits.ACTION_VALUES)).all(1)
    if discrete.shape[1] != len(branches):
        branches = _guess_branches(discrete[usable], mask_size)
    usable &= (discrete < branches).all(1)
    has_action = decided & usable
    continuous[~np.isfinite(continuous)] = discrete[~(np.abs(discrete) < 2**31)] = 0
    spec = ActionSpec(continuous.shape[1], branches)
    return PairedActions(spec, ActionTuple(continuous, discrete), has_action, int((decided & ~usable).sum()))


def _moved_up(rows: NDArray[Any]) -> NDArray[Any]:
    return np.concatenate([rows[1:], np.zeros_like(rows[:1])])


def _as_arrays(
    stored: Sequence[StoredAction], present: Bools, declared: ActionSpec
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    sizes = {(len(continuous), len(discrete)) for continuous, discrete in stored} - {(0, 0)}
    if len(sizes) > 1:
        raise ProtocolError(f"Its actions change size: (continuous, discrete) {sorted(sizes)[:4]}. Record it again.")
    size = sizes.pop() if sizes else (declared.continuous_size, declared.discrete_size)
    if len(stored) * sum(size) > limits.RECORDING_VALUES:
        raise ProtocolError(
            f"Its actions exceed the limit of {limits.RECORDING_VALUES:,} values. Record shorter files."
        )
    continuous, discrete = np.zeros((len(stored), size[0])), np.zeros((len(stored), size[1]))
    if present.any():
        continuous[present], discrete[present] = zip(*(action for action in stored if any(action)), strict=True)
    return continuous, discrete


def _guess_branches(choices: NDArray[np.float64], mask_size: int) -> tuple[int, ...]:
    """The header leaves out the actions of actuator components, so their branch sizes show only in the records."""
    seen = tuple(int(largest) + 1 for largest in choices.max(0, initial=0))
    return (max(mask_size, seen[0]),) if len(seen) == 1 else seen
