"""Write the index of `aic2018-subset` from a directory of its train, dev and test tables."""

import sys
from pathlib import Path

from aspectgraph.data.corpus_loader import load_corpus
from aspectgraph.data.subset import SUBSET_INDEX_PATH, hash_han_characters
from aspectgraph.settings import DataSettings


def write_subset_index(subset_directory: Path) -> None:
    reviews = load_corpus(subset_directory, DataSettings()).reviews
    lines = [f"{hash_han_characters(review.text)} {review.split}\n" for review in reviews]
    SUBSET_INDEX_PATH.write_text("".join(sorted(lines)))


if __name__ == "__main__":
    write_subset_index(Path(sys.argv[1]))
