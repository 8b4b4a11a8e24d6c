"""Select the benchmarks' subset from the full AI Challenger 2018 dataset, by text hash."""

import csv
import hashlib
import logging
import re
from collections import defaultdict
from pathlib import Path

from aspectgraph.data.table_loader import open_table
from aspectgraph.errors import UserError
from aspectgraph.schema import HAN_RANGE

logger = logging.getLogger(__name__)

# Each line contains a review's hash and its split.
SUBSET_INDEX_PATH = Path(__file__).with_name("aic2018-subset.txt")
_HASH_LENGTH = 12  # hexadecimal digits


def hash_han_characters(text: str) -> str:
    """Hash only the Han characters, because public copies differ in spaces, quotes and emoji."""
    han_text = re.sub(f"[^{HAN_RANGE}]+", "", text)
    return hashlib.sha256(han_text.encode()).hexdigest()[:_HASH_LENGTH]


def reduce_to_subset(directory: Path) -> None:
    """Replace the full dataset's files in `directory` with the subset's train, dev and test."""
    index_lines = SUBSET_INDEX_PATH.read_text(encoding="ascii").splitlines()
    split_by_unmatched_hash = dict(line.split() for line in index_lines)
    subset_size = len(split_by_unmatched_hash)
    rows_by_split = defaultdict(list)
    for path in sorted(directory.iterdir(), reverse=True):  # train.csv before test.csv
        for row in open_table(path).iter_rows():
            if split := split_by_unmatched_hash.pop(hash_han_characters(row.text), None):
                rows_by_split[split].append(row.cells)
        path.unlink()

    if not rows_by_split:
        raise UserError(f"the download contains none of the subset's {subset_size} reviews")
    if missing_count := len(split_by_unmatched_hash):
        logger.warning(
            "the download lacks %d of the subset's %d reviews", missing_count, subset_size
        )
    for split, rows in rows_by_split.items():
        with (directory / f"{split}.csv").open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, fieldnames=list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)
