"""Topic models, on words and on VQ codes alike."""

from framefold.parts import Part, hookimpl
from framefold.topics.lda import Lda
from framefold.topics.lsa import Lsa
from framefold.topics.plsa import Plsa


@hookimpl
def framefold_parts() -> list[type[Part]]:
    return [Lda, Lsa, Plsa]
