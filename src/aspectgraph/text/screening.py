"""Recognize texts that a model must not classify: placeholders, and unlearned scripts."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

from aspectgraph.schema import HAN_RANGE
from aspectgraph.text.normalization import normalize_text

HAN_SCRIPT = "CJK"  # a script is the first word of its characters' Unicode names
_MIN_SCRIPT_FRACTION = 0.05  # of the training reviews
_MAX_PLACEHOLDER_LENGTH = 60
# A text is Chinese unless it has this many times more foreign words than Han characters.
_MAX_FOREIGN_WORD_RATIO = 3

_SUBJECT = "(?:[此该]?(?:用户|买家|顾客|客户|会员|客人)|评价方|您|ta)"
_DEADLINE = r"(?:超时|逾期|(?:超过)?\d+天内?)?"
_NEGATION = "(?:暂时?|[并尚还])?(?:没有?|未|无)"
_ACTION = "(?:及时|在规定时间内)?(?:主动)?(?:填写|做出|作出|进行|发表|留下|留|写)?"
_COMMENT = "(?:任何)?(?:文字)?(?:评价|评论|点评|追评|留言|内容|文字)(?:内容|文字)?"
_MISSING_COMMENT = f"{_DEADLINE}{_SUBJECT}?{_DEADLINE}{_NEGATION}{_ACTION}{_COMMENT}"
_DEFAULT_RATING = "(?:系统)?(?:默认|自动)(?:给[予出]|为)?(?:[五5]星)?(?:好评|评价|评论)"
_DATE_OR_AMOUNT = r"(?:\d|[年月日号时点分秒元星]|[上下]午|(?:星期|周)[一二三四五六日天])+"
# Matched against the whole text, without its punctuation and whitespace.
_PLACEHOLDER_PATTERN = re.compile(
    "|".join(
        [
            f"(?!没有?内容$)(?:{_MISSING_COMMENT}|{_DEFAULT_RATING})+",  # 没内容 describes a book
            "[此该]用户觉得(?:商品|这个宝贝)?(?:非常|很|比?较|还)?(?:好|不错|可以|一般|差)"
            "(?:给出了?(?:[1-5一二三四五]星)?[好中差]评)?",
            f"{_SUBJECT}(?:很懒|太忙|比较忙)\\w*(?:没有?|未)(?:留下|写|评价)\\w*",
            f"(?:[此该]条?)?{_COMMENT}(?:已被?(?:删除|折叠|隐藏|屏蔽)|为空)",
            "无|暂无|空|空白|略|未填写",
            _DATE_OR_AMOUNT,
            r"nan|na|nat|null|none|nil|undefined|true|false|value|ref|name|div0",
        ]
    )
)
_NON_ALPHANUMERIC_PATTERN = re.compile(r"[\W_]+")
_HAN_PATTERN = re.compile(f"[{HAN_RANGE}]")
_FOREIGN_WORD_PATTERN = re.compile(rf"[^\W\d_{HAN_RANGE}]+")
_KANA_PATTERN = re.compile("[\u3041-\u306d\u306f-\u3096]")  # hiragana, except for the borrowed の
# Keyboard noise: no vowel, one repeated letter, or a run along a keyboard row.
_STRAY_LETTERS_PATTERN = re.compile(
    r"[b-df-hj-np-tv-xz]+|([a-z])\1*|[a-z]*(?:asd|qwe|zxc|sdf|hjk|abc)[a-z]*"
)
_IDENTIFIER_PATTERN = re.compile(r"(?:https?://|www\.)[!-~]+|(?=[!-~]*\d)[a-z0-9_:+./-]+")


def has_no_content(text: str) -> bool:
    """Return whether `text` is blank, a platform's placeholder, a number, a date or noise."""
    if len(text) > _MAX_PLACEHOLDER_LENGTH and _HAN_PATTERN.search(text):
        return False
    normalized = normalize_text(text).strip()
    alphanumeric = _NON_ALPHANUMERIC_PATTERN.sub("", normalized)
    if _PLACEHOLDER_PATTERN.fullmatch(alphanumeric):
        return True
    if _HAN_PATTERN.search(alphanumeric):
        return False
    words = _FOREIGN_WORD_PATTERN.findall(_IDENTIFIER_PATTERN.sub(" ", normalized))
    return all(map(_STRAY_LETTERS_PATTERN.fullmatch, words))


def detect_script(text: str) -> str | None:
    """Return the main script of `text`, such as CJK or LATIN, or None if it has no letters."""
    words = _FOREIGN_WORD_PATTERN.findall(text)
    if not words:
        return HAN_SCRIPT if _HAN_PATTERN.search(text) else None
    han_count = len(_HAN_PATTERN.findall(text))
    if _MAX_FOREIGN_WORD_RATIO * len(_KANA_PATTERN.findall(text)) > han_count:
        return "HIRAGANA"  # Japanese also uses Han characters
    if len(words) <= _MAX_FOREIGN_WORD_RATIO * han_count:
        return HAN_SCRIPT
    first_letters = (unicodedata.normalize("NFKC", word)[0] for word in words)
    scripts = Counter(unicodedata.name(letter, "UNKNOWN").split()[0] for letter in first_letters)
    return scripts.most_common(1)[0][0]


def find_main_scripts(texts: Sequence[str]) -> list[str]:
    """Return the scripts that enough of the training `texts` use for a model to learn them."""
    counts = Counter(map(detect_script, texts))
    min_count = _MIN_SCRIPT_FRACTION * len(texts)
    return sorted(script for script, count in counts.items() if script and count >= min_count)
