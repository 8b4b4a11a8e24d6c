"""Merge the variants of a term or a phrase, such as 很快, 快 and 特别快."""

import re

import pandas as pd

from aspectgraph.text.normalization import normalize_text

_MAX_LABEL_LENGTH = 40  # the evidence of a corrected opinion may be a whole review
# Applied in order. No rule removes a negation, so a phrase never merges with its opposite.
_PHRASE_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"\b(?:very|really|so|too|quite|extremely|pretty|super)\b", ""),
        (r"[\W_]+", ""),
        (
            r"^(?:就是|但是|可是|不过(?=..)|而且|只是|确实|实在是?|真的是?|真是|真心|感觉|觉得|是)+(?=.)",
            "",
        ),
        (
            r"(?<=[^不没有])(?:[得的](?:很|要[死命])|极了|死了|了一?[点些]|一点|[了的啊呀哦啦呢吧哈噢哟])+$",
            "",
        ),
        (r"(?:还是|也是|[还也都])(?=[很挺蛮太不没比非特超])", ""),
        (
            r"(?:非常|特别|十分|相当|超级|比较|极其|格外|[有一]点儿?|有些|稍微|[很挺蛮太])的?(?=.)",
            "",
        ),
        (
            r"^(?:[超特巨贼忒真较偏稍略]|好(?=[快慢大小多少贵甜酸差香臭卡重轻薄厚干油痒难好喜]))+(?=.)",
            "",
        ),
        (r"^并?不(?:是|怎么)?(?=.)", "不"),
        (r"^没有(?=.)", "没"),
        (r"^([^不没])\1+$", r"\1"),  # 甜甜
        (r"^(..)\1+$", r"\1"),  # 不错不错
    ]
]


def normalize_term(term: str) -> str:
    """Return the key that the spellings of `term` share, whatever their script, width or case."""
    return " ".join(normalize_text(term).split())


def normalize_phrase(phrase: str) -> str:
    """Return the key that the variants of `phrase` share: it has no degree adverb or particle."""
    key = normalize_text(phrase)
    for pattern, replacement in _PHRASE_REWRITES:
        key = pattern.sub(replacement, key)
    return key or phrase


def merge_variants(opinions: pd.DataFrame) -> pd.DataFrame:
    """Replace each aspect, term and phrase with the most frequent variant in its group."""
    opinions = opinions.copy()
    for column, normalize, parent_columns in [
        ("aspect", normalize_term, []),
        ("term", normalize_term, ["aspect"]),
        ("phrase", normalize_phrase, ["aspect", "term", "polarity"]),
    ]:
        variants = opinions[column].str.strip()
        keys = variants.map({variant: normalize(variant) for variant in variants.unique()})
        group_ids = opinions.groupby([*parent_columns, keys.rename("key")]).ngroup()
        opinions[column] = _select_most_frequent(variants, group_ids)
    phrases = opinions["phrase"]
    is_short = phrases.str.len() <= _MAX_LABEL_LENGTH
    return opinions.assign(phrase=phrases.where(is_short, phrases.str[:_MAX_LABEL_LENGTH] + "…"))


def _select_most_frequent(variants: pd.Series, group_ids: pd.Series) -> pd.Series:
    """Return the most frequent variant in each row's group. Ties prefer the earliest."""
    counts = variants.groupby([group_ids, variants]).transform("size")
    return variants.loc[counts.groupby(group_ids).transform("idxmax")].set_axis(variants.index)
