"""What every topic model is: a projection whose topics can be read as words."""

from abc import abstractmethod
from typing import Any

from pydantic import Field

from framefold.parts import Array, Projection

MOST_TOPICS = 4096


class TopicModel(Projection):
    """Topics are in order, strongest first. A word is any code: a token or a VQ cell."""

    topics: int = Field(50, ge=1, le=MOST_TOPICS)
    """How many topics to find."""

    def size(self, fitted: Any) -> int:
        return self.topics

    @abstractmethod
    def salience(self, fitted: Any) -> Array:
        """(words, topics): how much each word marks out each topic."""

    @abstractmethod
    def word_vectors(self, fitted: Any) -> Array:
        """(words, topics): where each word lies. Words that are used alike point the same way."""

    @abstractmethod
    def placed(self, fitted: Any, vectors: Array) -> Array:
        """Projected bags, moved to where the cosine of two says how alike they are."""
