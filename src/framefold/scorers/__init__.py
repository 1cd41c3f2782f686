"""The built-in scorers, one to a file."""

from framefold.parts import Part, hookimpl
from framefold.scorers.gaussian import Gaussian
from framefold.scorers.gmm import Gmm
from framefold.scorers.linear import Linear
from framefold.scorers.naive_bayes import NaiveBayes
from framefold.scorers.precomputed import Precomputed
from framefold.scorers.topics import Topics
from framefold.scorers.ubm import Ubm
from framefold.scorers.vq import VQ


@hookimpl
def framefold_parts() -> list[type[Part]]:
    return [Gaussian, Gmm, Linear, NaiveBayes, Precomputed, Ubm, VQ, Topics]
