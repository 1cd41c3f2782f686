"""The built-in parts, one to a file, and what they share. They reach the core as a plugin's parts do."""

from framefold.methods.accumulators.bow import Bow
from framefold.methods.accumulators.logprob_sum import LogprobSum
from framefold.methods.accumulators.majority_vote import MajorityVote
from framefold.methods.accumulators.mean import Mean
from framefold.methods.accumulators.moments import Moments
from framefold.methods.accumulators.pooling import Pooling
from framefold.methods.accumulators.strongest import Strongest
from framefold.methods.frames.categorical import Categorical
from framefold.methods.frames.characters import Characters
from framefold.methods.frames.convolutions import Convolutions
from framefold.methods.frames.filters import Filters
from framefold.methods.frames.numeric import Numeric
from framefold.methods.frames.residuals import Residuals
from framefold.methods.frames.segments import Segments
from framefold.methods.frames.spectra import Spectra
from framefold.methods.frames.statistics import Statistics
from framefold.methods.frames.tokens import Tokens
from framefold.methods.frames.words import Words
from framefold.methods.rules.alarm import Alarm
from framefold.methods.rules.changes import Changes
from framefold.methods.rules.confidence import Confidence
from framefold.methods.rules.costs import Costs
from framefold.methods.rules.count import Count
from framefold.methods.rules.early import Early
from framefold.methods.rules.smooth import Smooth
from framefold.methods.rules.unknown import Unknown
from framefold.methods.rules.verify import Verify
from framefold.methods.scorers.gaussian import Gaussian
from framefold.methods.scorers.gmm import Gmm
from framefold.methods.scorers.landmarks import Landmarks
from framefold.methods.scorers.linear import Linear
from framefold.methods.scorers.naive_bayes import NaiveBayes
from framefold.methods.scorers.precomputed import Precomputed
from framefold.methods.scorers.topics import Topics
from framefold.methods.scorers.trees import Trees
from framefold.methods.scorers.ubm import Ubm
from framefold.methods.scorers.vq import VQ
from framefold.methods.topics.lda import Lda
from framefold.methods.topics.lsa import Lsa
from framefold.methods.topics.plsa import Plsa
from framefold.methods.transforms.envelope import Envelope
from framefold.methods.transforms.extract import Extract
from framefold.methods.transforms.filter import Filter
from framefold.methods.transforms.magnitude import Magnitude
from framefold.methods.transforms.mask import Mask
from framefold.methods.transforms.normalise import Normalise
from framefold.methods.transforms.pivot import Pivot
from framefold.methods.transforms.resample import Resample
from framefold.methods.transforms.scale import Scale
from framefold.parts import Part, hookimpl


@hookimpl
def framefold_parts() -> list[type[Part]]:
    return [
        *(Envelope, Extract, Filter, Magnitude, Mask, Normalise, Pivot, Resample, Scale),
        *(Categorical, Characters, Convolutions, Filters, Numeric, Segments, Spectra, Statistics, Tokens, Words),
        *(Gaussian, Gmm, Landmarks, Linear, NaiveBayes, Precomputed, Ubm, VQ, Topics, Trees),
        *(Bow, LogprobSum, MajorityVote, Mean, Pooling, Strongest),
        *(Changes, Confidence, Costs, Count, Early, Smooth, Unknown, Verify),
        *(Lda, Lsa, Plsa),
        *(Residuals, Moments, Alarm),
    ]
