"""The contracts that parts are written against, built-in or not."""

from framefold.parts.accumulator import (
    DENSE_CODES,
    Accumulator,
    Finished,
    Reducing,
    Stretches,
    Summing,
    TrainingWindows,
)
from framefold.parts.address import Address, BrokerError
from framefold.parts.base import (
    Array,
    Arrays,
    FrameKind,
    Growth,
    Label,
    Layout,
    Part,
    Ragged,
    Settings,
    Task,
    label_name,
    nest,
    stored,
    unnest,
)
from framefold.parts.by_kind import ByKind
from framefold.parts.candidates import Candidate, Problem
from framefold.parts.classifying import Classifier, Classifying, WindowVectors
from framefold.parts.columns import Need
from framefold.parts.decisions import WINDOW, Context, Decisions
from framefold.parts.frames import Frames, Nested, Rows, UsualWindow
from framefold.parts.log_settings import PathPattern
from framefold.parts.plugin import hookimpl
from framefold.parts.prior import WithPrior
from framefold.parts.projection import Projection
from framefold.parts.reader import LogFile, Reader
from framefold.parts.rule import HeldOut, Rule
from framefold.parts.scorer import ANY_BLOCK, Examples, Scorer
from framefold.parts.taps import Taps
from framefold.parts.topic_model import FittedTopics, TopicModel
from framefold.parts.transform import END_OF_RUN, Columns, Transform, Transformed
from framefold.parts.transport import Incoming, Outgoing, Sink, Source, Transport

__all__ = [
    "ANY_BLOCK",
    "DENSE_CODES",
    "END_OF_RUN",
    "WINDOW",
    "Accumulator",
    "Address",
    "Array",
    "Arrays",
    "BrokerError",
    "ByKind",
    "Candidate",
    "Classifier",
    "Classifying",
    "Columns",
    "Context",
    "Decisions",
    "Examples",
    "Finished",
    "FittedTopics",
    "FrameKind",
    "Frames",
    "Growth",
    "HeldOut",
    "Incoming",
    "Label",
    "Layout",
    "LogFile",
    "Need",
    "Nested",
    "Outgoing",
    "Part",
    "PathPattern",
    "Problem",
    "Projection",
    "Ragged",
    "Reader",
    "Reducing",
    "Rows",
    "Rule",
    "Scorer",
    "Settings",
    "Sink",
    "Source",
    "Stretches",
    "Summing",
    "Taps",
    "Task",
    "TopicModel",
    "TrainingWindows",
    "Transform",
    "Transformed",
    "Transport",
    "UsualWindow",
    "WindowVectors",
    "WithPrior",
    "hookimpl",
    "label_name",
    "nest",
    "stored",
    "unnest",
]
