"""The `general` corpus: join the bundled labels to the public texts that they refer to."""

import csv
import hashlib
import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from aspectgraph.data.catalogue import GENERAL_NAME, get_bundled_directory
from aspectgraph.data.table_loader import open_table
from aspectgraph.errors import UserError
from aspectgraph.schema import SPLITS

logger = logging.getLogger(__name__)

RESTAURANT_DOMAIN = "餐厅"
WRITTEN_ID_PREFIX = "written-"
_LABEL_COLUMNS = ["aspect", "polarity", "start", "end", "opinion_start", "opinion_end"]
_ESCAPED_WHITESPACE_PATTERN = re.compile(r"\\+[nrt]")


class SourceText(NamedTuple):
    text: str
    domain: str


def read_source_texts(paths: Iterable[Path]) -> dict[str, SourceText]:
    """Read the public reviews, by the id under which the labels refer to them."""
    text_by_id: dict[str, SourceText] = {}
    for path in paths:
        for row in open_table(path, "review").iter_rows():
            text = unescape_whitespace(row.text).strip("\ufeff").strip()
            # Only the shopping reviews name their domain, and only ASAP has stars.
            domain = row.cells.get("cat") or (RESTAURANT_DOMAIN if "star" in row.cells else "外卖")
            text_by_id.setdefault(compute_review_id(text), SourceText(text=text, domain=domain))
    return text_by_id


def unescape_whitespace(text: str) -> str:
    """Replace the backslash sequences in ASAP's reviews with line breaks."""
    return _ESCAPED_WHITESPACE_PATTERN.sub("\n", text)


def compute_review_id(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def write_general_corpus(text_by_id: dict[str, SourceText], output_directory: Path) -> None:
    """Write train.csv, dev.csv and test.csv as long tables, with a `domain` column."""
    corpus_directory = get_bundled_directory(GENERAL_NAME)
    missing_ids: set[str] = set()
    for split in SPLITS:
        rows = []
        for path in sorted(corpus_directory.glob(f"labels/{split}*.csv")):
            for row in read_label_rows(path):
                if source := text_by_id.get(row["id"]):
                    rows.append(row | {"text": source.text, "domain": source.domain})
                else:
                    missing_ids.add(row["id"])
        if not rows:
            raise UserError(f"the source texts contain no review of the general {split} split")
        if split == "train":
            rows += _read_written_rows(corpus_directory / "written.csv")
        with (output_directory / f"{split}.csv").open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, ["id", "text", *_LABEL_COLUMNS, "domain"])
            writer.writeheader()
            writer.writerows(rows)
    if missing_ids:
        logger.warning("the source texts lack %d labelled reviews", len(missing_ids))


def _read_written_rows(path: Path) -> Iterator[dict[str, str]]:
    """Yield the rows of the model-written reviews, whose domain names their kind."""
    index_by_text: dict[str, int] = defaultdict(lambda: len(index_by_text))
    for row in read_label_rows(path):
        domain = f"{WRITTEN_ID_PREFIX}{row.pop('kind')}"
        yield row | {"id": f"{WRITTEN_ID_PREFIX}{index_by_text[row['text']]}", "domain": domain}


def read_label_rows(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))
