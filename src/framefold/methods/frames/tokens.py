"""Tokens that the log already has, and their n-grams across rows."""

from collections.abc import Iterator
from itertools import pairwise
from typing import ClassVar

import numpy as np

from framefold.methods.text.counting import TokenCounter
from framefold.methods.text.frames import Lengths, TokenFrames
from framefold.methods.text.sequences import add_ngram_hashes, each_stretch, learning_rows, ngram_names
from framefold.methods.text.strings import strings_by_run
from framefold.methods.text.tokenising import TokenBuffers, add_whole_texts
from framefold.methods.text.vocabulary import Vocabulary, spelling
from framefold.parts import Array, Candidate, Problem, Rows
from framefold.parts.compiled import FrameBuffers, RowBuffers, StepTable, TextBuffers


class Tokens(TokenFrames):
    """A frame for the token, or each of the list of tokens, in a row. By default it is taken exactly as it is."""

    kind: ClassVar[str] = "tokens"
    reads_lists: ClassVar[bool] = True

    mask: bool = False
    """Whether each token is normalised as text is, and its long numbers, addresses and ids become their shapes."""
    ngrams: Lengths = (1, 1)
    """The fewest and the most consecutive tokens of a run in a frame, across its rows: `[1, 2]` adds pairs. The start
    and the end of the run each count as a token in those of two or more."""

    @classmethod
    def candidates(cls, problem: Problem) -> Iterator[Candidate]:
        if not isinstance(problem.frames, cls) or problem.counts_frames:
            return
        # Where each row is a window, it may be a document that has nothing to do with the one before.
        if not (problem.window_rows > 1 or problem.whole_runs):
            return
        tfidf = {"kind": "bow", "weighting": "tfidf"}
        logistic = tfidf | {"classifier": {"kind": "linear", "loss": "logistic"}}
        for longest in (3, 2, 5):
            frames = problem.frames.model_copy(update={"ngrams": (1, longest)})
            cost = longest * problem.classes
            yield Candidate("n-gram bag", 4 * cost, frames, accumulator=logistic, leads=longest == 3)
            yield Candidate("n-gram bag", 4 * cost + 1, frames, accumulator=tfidf)
            yield Candidate("n-gram naive Bayes", cost, frames, "naive_bayes")

    @property
    def closes_runs(self) -> bool:
        return self.ngrams[1] > 1

    def state_size(self, fitted: Vocabulary) -> int:
        return self.ngrams[1] - 1

    def add_tokens(self, steps: StepTable, strings: TextBuffers) -> list[TokenBuffers]:
        return [add_whole_texts(steps, strings, self.add_text(steps, strings)) if self.mask else TokenBuffers(strings)]

    def count(self, counter: TokenCounter, rows: Rows) -> None:
        if self.ngrams[0] == 1:
            super().count(counter, rows)
        for hashes in self._longer_hashes(rows):
            counter.add_hashes(hashes)

    def make_steps(self, fitted: Vocabulary, steps: StepTable, rows: RowBuffers) -> FrameBuffers:
        column = rows.text[0]
        (tokens,) = self.add_tokens(steps, column)
        if rows.state is None:
            return FrameBuffers(fitted.add_numbers(steps, tokens), column.lists)
        hashes = add_ngram_hashes(steps, tokens.tokens, rows, *self.ngrams)
        return FrameBuffers(fitted.add_numbers_of_hashes(steps, hashes.values), hashes.offsets)

    def tokens_in(self, fitted: Vocabulary, rows: Rows) -> dict[int, str]:
        found = super().tokens_in(fitted, rows)
        if self.closes_runs:
            hashes = np.concatenate([np.empty(0, np.uint64), *map(np.copy, self._longer_hashes(rows))])
            found |= zip(fitted.find_hashes(hashes).tolist(), self._longer_names(rows), strict=True)
            found.pop(-1, None)
        return found

    def _longer_hashes(self, rows: Rows) -> Iterator[Array]:
        """Blocks of those of the n-grams of two tokens or more. The next block may overwrite one."""
        if not self.closes_runs:
            return
        shortest, longest = self.ngrams
        steps, buffers = StepTable(), learning_rows(longest)
        (tokens,) = self.add_tokens(steps, buffers.text[0])
        hashes = add_ngram_hashes(steps, tokens.tokens, buffers, max(shortest, 2), longest)
        for _ in each_stretch(rows, buffers):
            steps.run()
            yield hashes.values.rows

    def _longer_names(self, rows: Rows) -> Iterator[str]:
        strings, runs = strings_by_run(rows)
        for first, stop in pairwise(runs.tolist()):
            batches = (batch for batch, _ in self.tokenised(strings[first:stop].drop_null()))
            texts = [spelling(each.tokens, at, each.family) for each in batches for at in range(len(each.tokens.ends))]
            yield from ngram_names(texts, *self.ngrams)
