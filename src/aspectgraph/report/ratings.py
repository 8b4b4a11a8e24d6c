"""Parse the rating formats that occur in shops' exported tables."""

import math
import re
from collections.abc import Sequence
from unicodedata import normalize

import numpy as np

from aspectgraph.report.dates import convert_chinese_digits

STAR_COUNT = 5
_TENTHS_SCALE = 50  # Meituan and Dianping store 4.5 stars as 45
_SCALES = (STAR_COUNT, 10, _TENTHS_SCALE, 100)
_SCALE_QUANTILE = 0.95  # ignores a few stray values above the scale
# 5, 4.5分, 5星, star5, sml-str40, 4/5, 4.0 out of 5 stars
_NUMBER_PATTERN = re.compile(
    r"(?:[a-z][a-z _:-]*|评分:?)?(\d+(?:\.\d+)?) ?(?:(?:/|out of) ?\d+)? ?(?:颗?星级?|分|stars?)?"
)
_STAR_SYMBOLS_PATTERN = re.compile("([★⭐]+)☆*")


def parse_ratings(cells: Sequence[str]) -> np.ndarray:
    """Return the rating in each cell. It is NaN for 0, which means unrated, and for other text.

    Ratings keep their scale of 5, 10 or 100, except that a scale of 50 becomes 5 stars.
    """
    rating_by_cell = {cell: _parse_rating(cell) for cell in set(cells)}
    ratings = np.array([rating_by_cell[cell] for cell in cells], float)
    if np.isnan(ratings).all():
        return ratings
    high_rating = np.nanquantile(ratings, _SCALE_QUANTILE, method="lower")
    scale = next((scale for scale in _SCALES if high_rating <= scale), 0)
    ratings[ratings > scale] = math.nan
    return ratings * STAR_COUNT / scale if scale == _TENTHS_SCALE else ratings


def _parse_rating(cell: str) -> float:
    text = convert_chinese_digits(normalize("NFKC", cell)).replace("\ufe0f", "").strip().lower()
    if match := _STAR_SYMBOLS_PATTERN.fullmatch(text):
        return len(match[1])
    match = _NUMBER_PATTERN.fullmatch(text)
    return (float(match[1]) or math.nan) if match else math.nan
