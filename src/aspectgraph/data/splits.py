"""Assign reviews to the train, dev and test splits, by file name or by a hash of the text."""

import hashlib
import logging
import re
import unicodedata
from bisect import bisect_left
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from aspectgraph.data.format_detection import INPUT_SUFFIXES
from aspectgraph.errors import UserError
from aspectgraph.schema import SPLITS, Corpus, Review
from aspectgraph.settings import DataSettings

logger = logging.getLogger(__name__)

SPLIT_BY_ALIAS = {
    **dict.fromkeys(("train", "training", "trainingset", "训练", "训练集"), "train"),
    **dict.fromkeys(
        ("dev", "val", "valid", "validation", "validationset", "验证", "验证集"), "dev"
    ),
    **dict.fromkeys(("test", "testing", "testset", "测试", "测试集"), "test"),
}
_IGNORED_FILE_PREFIXES = (".", "~$")  # hidden files and Excel's lock files
_HASH_BYTES = 8
_HASH_RANGE = 2 ** (8 * _HASH_BYTES)


def find_split_files(source: Path) -> dict[Path, str | None]:
    """Map each table file of `source` to the split in its name. A single file maps to None.

    Raises:
        UserError: A directory of several files has no train file, or two files for one split.
    """
    if not source.is_dir():
        return {source: None}
    paths = [
        path
        for path in sorted(source.iterdir())
        if path.suffix.lower() in INPUT_SUFFIXES
        and not path.name.startswith(_IGNORED_FILE_PREFIXES)
    ]
    if len(paths) == 1:
        return {paths[0]: None}
    split_by_path: dict[Path, str | None] = {
        path: split for path in paths if (split := _parse_split_from_name(path))
    }
    splits = list(split_by_path.values())
    if "train" not in splits or len(set(splits)) < len(splits):
        file_names = ", ".join(path.name for path in paths) or "no table files"
        raise UserError(
            f"{source} must contain one train file, and at most one dev and one test file; "
            f"found {file_names}"
        )
    if skipped_names := [path.name for path in paths if path not in split_by_path]:
        logger.warning(
            "%s: skipped files not named train, dev or test: %s", source, ", ".join(skipped_names)
        )
    return split_by_path


def _parse_split_from_name(path: Path) -> str | None:
    """Return the split that the file name contains, or None if it contains none or several."""
    words = re.split(r"[\W_]+", path.stem.lower())
    splits = {SPLIT_BY_ALIAS[word] for word in words if word in SPLIT_BY_ALIAS}
    return splits.pop() if len(splits) == 1 else None


def hash_text(text: str) -> int:
    """Return a 64-bit hash that ignores whitespace, punctuation, case and character width."""
    normalized_text = unicodedata.normalize("NFKC", text).lower()
    alphanumeric_text = re.sub(r"[\W_]+", "", normalized_text)
    hashed_text = alphanumeric_text or "".join(normalized_text.split())  # such as only emoji
    return int.from_bytes(hashlib.sha256(hashed_text.encode()).digest()[:_HASH_BYTES])


def assign_splits(
    corpus: Corpus, settings: DataSettings, known_categories: Collection[str] = ()
) -> Corpus:
    """Return `corpus` with a split for every review, downsampled to `settings.max_reviews`.

    Splits that the source sets are kept. A dev or test split that it lacks is taken from the
    training reviews. Texts with the same hash are always in the same split. A category without
    an opinion in the train split is removed, because a model could not learn it, unless it is
    among the `known_categories` of an initial model.
    """
    corpus = replace(corpus, reviews=_fill_missing_splits(corpus.reviews, settings))
    review_count = len(corpus.reviews)
    selected_indices: list[int] = []
    for split in SPLITS:
        split_indices = corpus.get_split_indices(split)
        if not split_indices:
            raise UserError(f"too few unique reviews to fill the {split} split")
        sample_fraction = min(1, (settings.max_reviews or review_count) / review_count)
        sample_size = max(1, int(len(split_indices) * sample_fraction))
        selected_indices += select_stable_sample(corpus.reviews, split_indices, sample_size)
    corpus = corpus.select_reviews(sorted(selected_indices))
    if not any(review.annotations for review in corpus.reviews if review.split == "train"):
        raise UserError("no review in the train split has an opinion: label more reviews")
    return _remove_untrained_categories(corpus, known_categories)


def filter_annotations(review: Review, categories: Collection[str | None]) -> Review:
    """Return `review` with only the annotations whose category is among `categories`."""
    annotations = tuple(
        annotation for annotation in review.annotations if annotation.category in categories
    )
    return review._replace(annotations=annotations)


def _remove_untrained_categories(corpus: Corpus, known_categories: Collection[str]) -> Corpus:
    trained_categories = set(known_categories) | {
        annotation.category
        for review in corpus.reviews
        if review.split == "train"
        for annotation in review.annotations
    }
    untrained_categories = [
        category for category in corpus.task.categories if category not in trained_categories
    ]
    if not untrained_categories:
        return corpus
    categories = tuple(
        category for category in corpus.task.categories if category in trained_categories
    )
    if not categories:
        raise UserError("no review in the train split has a category: label more reviews")
    logger.warning(
        "left out of the model, because the train split has no opinion on them: %s",
        ", ".join(untrained_categories),
    )
    return Corpus(
        task=replace(corpus.task, categories=categories),
        reviews=[filter_annotations(review, (*categories, None)) for review in corpus.reviews],
    )


def select_stable_sample(
    reviews: Sequence[Review], review_indices: list[int], sample_size: int
) -> list[int]:
    """Return at most `sample_size` of `review_indices`, selected by the hash of each text.

    A larger sample contains every smaller one.
    """
    if sample_size >= len(review_indices):
        return review_indices
    # Rank by the hash's low bits, because its high bits determine the split.
    ranked_indices = sorted(
        review_indices, key=lambda index: hash_text(reviews[index].text) % 2**32
    )
    return sorted(ranked_indices[:sample_size])


def _fill_missing_splits(reviews: Sequence[Review], settings: DataSettings) -> list[Review]:
    """Set each review's split, and drop a review whose text is also in a later split."""
    hashes = [hash_text(review.text) for review in reviews]
    source_split_by_hash: dict[int, str] = {}
    for split in SPLITS:  # later splits overwrite earlier ones, so test keeps all of its texts
        for text_hash, review in zip(hashes, reviews, strict=True):
            if review.split == split:
                source_split_by_hash[text_hash] = split

    fraction_by_split = {"test": settings.test_share, "dev": settings.dev_share}
    fraction_by_missing_split = {
        split: fraction
        for split, fraction in fraction_by_split.items()
        if split not in source_split_by_hash.values()
    }
    train_hashes = {
        text_hash for text_hash in hashes if source_split_by_hash.get(text_hash, "train") == "train"
    }
    split_by_hash = source_split_by_hash | _partition_hashes(
        train_hashes, fraction_by_missing_split
    )

    kept_reviews = [
        review._replace(split=split_by_hash[text_hash])
        for text_hash, review in zip(hashes, reviews, strict=True)
        if review.split in (None, source_split_by_hash.get(text_hash))
    ]
    if dropped_count := len(reviews) - len(kept_reviews):
        logger.warning("dropped %d reviews whose text is also in a later split", dropped_count)
    return kept_reviews


def _partition_hashes(hashes: set[int], fraction_by_split: dict[str, float]) -> dict[int, str]:
    """Map each hash to a split.

    Each split in `fraction_by_split` gets that fraction of the hash range, and at least one hash.
    The remaining hashes map to train.
    """
    split_by_hash: dict[int, str] = {}
    remaining_hashes = sorted(hashes)
    cumulative_fraction = 0.0
    for split, fraction in fraction_by_split.items():
        cumulative_fraction += fraction
        hash_count = max(1, bisect_left(remaining_hashes, cumulative_fraction * _HASH_RANGE))
        split_by_hash |= dict.fromkeys(remaining_hashes[:hash_count], split)
        remaining_hashes = remaining_hashes[hash_count:]
    return split_by_hash | dict.fromkeys(remaining_hashes, "train")
