"""The built-in accumulators, one to a file."""

from framefold.accumulators.bow import Bow
from framefold.accumulators.logprob_sum import LogprobSum
from framefold.accumulators.majority_vote import MajorityVote
from framefold.accumulators.mean import Mean
from framefold.parts import Part, hookimpl


@hookimpl
def framefold_parts() -> list[type[Part]]:
    return [Bow, LogprobSum, MajorityVote, Mean]
