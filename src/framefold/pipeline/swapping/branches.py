"""What open windows have gathered, as the branches of another model must find it."""

import numpy as np

from framefold.parts import DENSE_CODES, Array, Arrays, Growth, Part, Summing, unnest
from framefold.parts.calling import is_default
from framefold.pipeline.branches import FittedBranch
from framefold.pipeline.fitted import Pipeline
from framefold.pipeline.frames import FittedFrames
from framefold.pipeline.swapping.succession import growth_between, refuse
from framefold.pipeline.tracks import LiftingTrack

_COUNTS = 2
"""The last columns of totals count the frames that gave evidence, and those that were offered."""


def carry_branches(arrays: Arrays, earlier: Pipeline, later: Pipeline) -> None:
    """Change a snapshot's arrays. Where each row is a window alone there are none, and any branches will do."""
    if not any(name.startswith("branch") for name in arrays):
        return
    if len(earlier.branches) != len(later.branches):
        refuse(f"its number of branches is {len(later.branches)}, and the stream's is {len(earlier.branches)}")
    for place, (old, new) in enumerate(zip(earlier.branches, later.branches, strict=True)):
        if cause := _difference(old, new):
            refuse(f"branches.{place} {cause}" if len(later.branches) > 1 else f"it {cause}")
    owners = _owners(earlier)
    if owners != _owners(later):
        refuse("its rules need other totals")
    for place, owner in enumerate(owners):
        old, new, name = earlier.branches[owner], later.branches[owner], f"branch{place}/totals"
        if name in arrays and new.track.retains:
            _carry_retained(arrays, f"{name}/frames", old, new)
        elif name in arrays:
            _carry_totals(arrays, name, old, new)


def _owners(pipeline: Pipeline) -> list[int]:
    """The branch of each of the engine's tracks."""
    with_unseen = [place for place, branch in enumerate(pipeline.branches) if branch.with_unseen]
    return [*range(len(pipeline.branches)), *pipeline.whole_tracks, *with_unseen][: len(pipeline.tracks_for_rules)]


def _difference(old: FittedBranch, new: FittedBranch) -> str | None:
    """Why what the old branch has gathered would mean something else to the new."""
    if old.settings.chain != new.settings.chain:
        return "has other settings for its frames"
    if old.accumulator.kind != new.accumulator.kind or _form(old.track) != _form(new.track):
        return "adds up its windows in another way"
    if old.track.retains != new.track.retains:
        return f"counts tokens in another way, with its vocabulary on the other side of {DENSE_CODES:,}"
    frames = new.fitted_scorer.fitted_frames
    holds_scores = new.track.adds_scores or new.accumulator.reads == "scores"
    has_learnt_state = frames.state_size or frames.taps or frames.earlier
    if (has_learnt_state or not holds_scores) and not _same_frames(old.fitted_scorer.fitted_frames, frames):
        return "has learnt other frames"
    if holds_scores:
        return None
    if new.accumulator.reads == "codes" and not _same_codes(old, new):
        return "gives frames other codes"
    if not is_default(new.accumulator, "lift") and not _extends(new.accumulator, "accumulator", old, new):
        return "has learnt to add up other features"
    return None


def _form(track: LiftingTrack) -> tuple[object, ...]:
    return track.adds_scores, track.maxima, bool(track.cap), track.example.ndim


def _same_frames(old: FittedFrames | None, new: FittedFrames | None) -> bool:
    if not (old and new):
        return True
    is_same = _begins(new.part.basis_arrays(new.arrays), old.part.basis_arrays(old.arrays))
    return is_same and _same_frames(old.earlier, new.earlier)


def _same_codes(old: FittedBranch, new: FittedBranch) -> bool:
    scorer = new.fitted_scorer
    if type(old.fitted_scorer.part) is not type(scorer.part):
        return False
    if scorer.part and scorer.part.codes_are_classes(scorer.fitted_frames.layout):
        return scorer.classes == old.fitted_scorer.classes
    return not scorer.part or _extends(scorer.part, "scorer", old, new)


def _extends(part: Part, prefix: str, old: FittedBranch, new: FittedBranch) -> bool:
    return _begins(part.basis_arrays(unnest(prefix, new.arrays)), part.basis_arrays(unnest(prefix, old.arrays)))


def _begins(arrays: Arrays, starts: Arrays) -> bool:
    """Whether each array is the same as before, but for more rows at its end."""
    return arrays.keys() == starts.keys() and all(
        np.array_equal(arrays[name][: len(start)] if start.ndim else arrays[name], start, equal_nan=True)
        for name, start in starts.items()
    )


def _growth(old: FittedBranch, new: FittedBranch) -> Growth:
    """A branch of an ensemble may have just some of its model's classes."""
    return growth_between(old.fitted_scorer.classes, new.fitted_scorer.classes)


def _carry_retained(arrays: Arrays, name: str, old: FittedBranch, new: FittedBranch) -> None:
    growth = _growth(old, new)
    if new.accumulator.reads != "scores" or new.track.example.ndim == 1 or not growth.adds_classes:
        return
    scores = arrays[f"{name}/bytes"].view(np.float64).reshape(-1, len(growth.places))
    arrays[f"{name}/bytes"] = growth.widen(scores).view(np.uint8).ravel()
    arrays[f"{name}/lengths"] = arrays[f"{name}/lengths"] // len(growth.places) * growth.classes


def _carry_totals(arrays: Arrays, name: str, old: FittedBranch, new: FittedBranch) -> None:
    """The columns of the accumulator's lift come first. Any after those are the engine's, and stay as they are."""
    totals, width = arrays[name], old.track.width
    lifted = _carried(totals[..., :width], totals[..., -_COUNTS], old, new)
    arrays[name] = np.concatenate([lifted, totals[..., width:]], axis=-1)
    if (first_frames := arrays.get(f"{name}/uncapped")) is not None:
        arrays[f"{name}/uncapped"] = _carried(first_frames[:, None], np.ones((len(first_frames), 1)), old, new)[:, 0]


def _carried(totals: Array, frames: Array, old: FittedBranch, new: FittedBranch) -> Array:
    accumulator, width = new.accumulator, new.track.width
    assert isinstance(accumulator, Summing)
    carried = accumulator.swapped_totals(old.fitted, new.fitted, totals, frames, _growth(old, new))
    if carried is not None and new.track.example.ndim == 1:  # no frame so far had a code that is new
        carried = np.pad(carried, ((0, 0), (0, 0), (0, max(width - carried.shape[-1], 0))))
    if carried is None or carried.shape != (*frames.shape, width):
        refuse(f'the accumulator "{accumulator.kind}" cannot carry its totals over to it')
    return carried
