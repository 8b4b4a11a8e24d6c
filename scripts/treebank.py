"""Read a treebank: `word<TAB>tag` lines, with a blank line between sentences."""

from pathlib import Path
from typing import NamedTuple


class Sentence(NamedTuple):
    words: list[str]
    tags: list[str]  # one per word

    @property
    def text(self) -> str:
        return "".join(self.words)


def read_treebank(path: Path) -> list[Sentence]:
    sentences = []
    for block in path.read_text(encoding="utf-8").strip().split("\n\n"):
        rows = [line.rpartition("\t") for line in block.splitlines()]
        words = [word for word, _, _ in rows]
        tags = [tag for _, _, tag in rows]
        sentences.append(Sentence(words=words, tags=tags))
    return sentences
