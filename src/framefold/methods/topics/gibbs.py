"""Collapsed Gibbs sampling for LDA: P(z) ∝ (n(w, z) + β) (n(d, z) + α) / (n(z) + V β), without the token itself."""

from typing import Any, NamedTuple

import numpy as np

from framefold._support.kernels import Doubles, Floats, Floats2, Hashes, Ints, Longs, Out, inline, kernel
from framefold._support.kernels.lanes import WIDTH, add, fill, fma, load, store
from framefold._support.kernels.memory import prefetch
from framefold.methods.topics.mixing import padded

GREATEST_COUNT = 16_000_000
"""Of one word. Counts are float32, which is exact up to 2²⁴."""
_ALPHAS = (1e-4, 1e4)
_MULTIPLIER = np.uint64(6364136223846793005)
_INCREMENT = np.uint64(1442695040888963407)
_SPARE_BITS = np.uint64(40)
_AHEAD = 4


class Chain:
    """The topic of every token, and the counts that follow from them."""

    def __init__(self, bags: Any, alpha: Doubles, beta: float, random: np.random.Generator) -> None:
        repeats = bags.data.astype(np.int64)
        self.alpha = alpha
        self.beta = beta
        self.tokens = np.repeat(bags.indices.astype(np.int32), repeats)
        self.offsets = np.concatenate([[0], np.cumsum(repeats)])[bags.indptr]
        self.assigned = random.integers(len(alpha), size=len(self.tokens), dtype=np.int32)
        self.words = padded(np.zeros((bags.shape[1], len(alpha)), np.float32))
        np.add.at(self.words, (self.tokens, self.assigned), np.float32(1))
        self.totals = np.bincount(self.assigned, minlength=len(alpha)) + bags.shape[1] * beta
        self.state = random.integers(2**63, size=1, dtype=np.uint64)

    def sweep(self) -> None:
        """Draw a new topic for each token in turn."""
        counts = Counts(self.words, self.totals, np.empty_like(self.totals), np.zeros_like(self.words[0]))
        _sweep(self.tokens, self.offsets, self.assigned, counts, self.alpha, self.beta, self.state)

    def learn_alpha(self) -> None:
        """A step of Minka's fixed-point iteration towards the likeliest α."""
        from scipy.special import digamma

        total = self.alpha.sum()
        expected = np.sum(digamma(np.diff(self.offsets) + total) - digamma(total))
        self.alpha = np.clip(self.alpha * _digammas(self.offsets, self.assigned, self.alpha) / expected, *_ALPHAS)


class Counts(NamedTuple):
    """The counts of each topic. All but those of `words` include their prior."""

    words: Floats2
    totals: Doubles
    in_bag: Doubles
    factors: Floats
    """in_bag / totals, padded."""


@inline
def _count(counts: Counts, word: int, topic: int, change: int) -> None:
    at = np.uint64(topic)
    counts.words[np.uint64(word), at] += np.float32(change)
    here = counts.in_bag[at] + change
    everywhere = counts.totals[at] + change
    counts.in_bag[at] = here
    counts.totals[at] = everywhere
    counts.factors[at] = np.float32(here) / np.float32(everywhere)


@inline
def _weight(counts: Counts, word: int, topic: int, beta: float) -> Any:
    return (counts.words[np.uint64(word), np.uint64(topic)] + np.float32(beta)) * counts.factors[np.uint64(topic)]


@inline
def _weigh_all(counts: Counts, word: int, beta: float, cumulative: Floats, coming: int) -> None:
    """Each lane's running total of `_weight`. The counts of a word that is `coming` are fetched meanwhile."""
    words = counts.words
    size = len(cumulative)
    sums = fill(words, 0)
    for first in range(0, size, WIDTH):
        sums = fma(add(load(words, word * size + first), fill(words, beta)), load(counts.factors, first), sums)
        store(cumulative, first, sums)
        prefetch(words, coming * size + first)


@inline
def _draw(cumulative: Floats, lane_starts: Floats, uniform: np.float32, favoured: int, extra: np.float32) -> int:
    """Choose a lane and then a topic in it, with no branch to mispredict. One topic has some `extra` weight."""
    last = len(cumulative) - WIDTH
    total = np.float32(0)
    for lane in range(WIDTH):
        lane_starts[lane] = total
        total += cumulative[np.uint64(last + lane)]
    target = uniform * (total + extra)
    lane = 0
    row = 0
    for later in range(1, WIDTH):
        lane += lane_starts[later] <= target
    within = target - lane_starts[np.uint64(lane)]
    for first in range(0, last, WIDTH):
        row += cumulative[np.uint64(first + lane)] <= within
        prefetch(cumulative, first)  # does nothing but keep LLVM from vectorising this short loop, which would slow it
    drawn = row * WIDTH + lane
    return drawn + (favoured - drawn) * (target >= total)  # type: ignore[return-value]


@kernel(allocates=True)
def _sweep(
    tokens: Ints, offsets: Longs, assigned: Out[Ints], counts: Counts, alpha: Doubles, beta: float, state: Out[Hashes]
) -> None:
    """So that two draws can overlap in the processor, a token's weights are found before the previous draw is counted.

    Counting it changes the weight of just one topic. `extra` adds that difference, so the sampling is exact.
    """
    topics = len(alpha)
    random = state[0]
    cumulative = np.empty(len(counts.factors), np.float32)
    lane_starts = np.empty(WIDTH, np.float32)
    for bag in range(len(offsets) - 1):
        start = offsets[bag]
        end = offsets[bag + 1]
        if start == end:
            continue
        for topic in range(topics):
            counts.in_bag[topic] = alpha[topic]
        for at in range(start, end):
            counts.in_bag[np.uint64(assigned[np.uint64(at)])] += 1
        for topic in range(topics):
            counts.factors[topic] = counts.in_bag[topic] / counts.totals[topic]
        word = tokens[start]
        drawn = assigned[start]
        _count(counts, word, drawn, -1)
        for at in range(start, end):
            previous = word
            word = tokens[np.uint64(at)]
            coming = tokens[np.uint64(min(at + _AHEAD, len(tokens) - 1))]
            _weigh_all(counts, word, beta, cumulative, coming)
            before = _weight(counts, word, drawn, beta)
            _count(counts, previous, drawn, at > start)
            extra = _weight(counts, word, drawn, beta) - before
            if extra < 0:
                _weigh_all(counts, word, beta, cumulative, coming)
                extra = np.float32(0)
            if at + 1 < end:
                _count(counts, tokens[np.uint64(at + 1)], assigned[np.uint64(at + 1)], -1)
            random = random * _MULTIPLIER + _INCREMENT
            uniform = np.float32(np.int64(random >> _SPARE_BITS)) * np.float32(2.0**-24)
            drawn = _draw(cumulative, lane_starts, uniform, drawn, extra)
            drawn = min(drawn, topics - 1)  # rounding may reach the padding
            assigned[np.uint64(at)] = drawn
        _count(counts, word, drawn, 1)
    state[0] = random


@kernel(allocates=True)
def _digammas(offsets: Longs, assigned: Ints, alpha: Doubles) -> Doubles:
    """For each topic, Σ ψ(n(d, z) + α) - ψ(α) over the bags, where ψ(n + α) - ψ(α) = Σ 1 / (α + i) for i < n."""
    sums = np.zeros(len(alpha))
    in_bag = np.empty(len(alpha))
    for bag in range(len(offsets) - 1):
        for topic in range(len(alpha)):
            in_bag[topic] = alpha[topic]
        for topic in assigned[offsets[bag] : offsets[bag + 1]]:
            sums[np.uint64(topic)] += 1 / in_bag[np.uint64(topic)]
            in_bag[np.uint64(topic)] += 1
    return sums
