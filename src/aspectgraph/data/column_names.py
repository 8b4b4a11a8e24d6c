"""The accepted column names for each kind of column, and name matching."""

import re
import unicodedata
from collections.abc import Sequence

UNNAMED_COLUMN_PREFIX = "unnamed"  # of the name generated for a column with a blank header


def normalize_column_name(name: str) -> str:
    """Return `name` in NFKC form and lower case, without whitespace, underscores or hyphens."""
    lowercase_name = unicodedata.normalize("NFKC", name).lower()
    return re.sub(r"[\s_\-\u200b\ufeff]+", "", lowercase_name)


def find_column(columns: Sequence[str], names: Sequence[str]) -> str | None:
    """Return the column that matches the earliest of `names`, or None if none matches.

    Names are compared after normalization. If several columns match one name, the first is used.
    """
    column_by_name = {normalize_column_name(column): column for column in reversed(columns)}
    for name in map(normalize_column_name, names):
        if name in column_by_name:
            return column_by_name[name]
    return None


def is_prediction_header(columns: Sequence[str]) -> bool:
    """Return whether `columns` are those of a table that `predict` wrote."""
    return all(find_column(columns, [name]) for name in ("polarity", "evidence"))


def _parse_names(space_separated_names: str) -> tuple[str, ...]:
    return tuple(normalize_column_name(name) for name in space_separated_names.split())


def _compile_name_pattern(pattern: str) -> re.Pattern[str]:
    """Compile a pattern for a whole normalized name, which may end in a note such as (必填)."""
    return re.compile(rf"\*?(?:{pattern})\d?(?:\(.*\))?[*:]?")


# Each tuple is in order of priority, except that several text columns in one table are an error.
TEXT_COLUMN_NAMES = _parse_names(
    "text review content comment sentence reviews comments review_text review_content "
    "comment_text comment_content 评论 评价 内容 文本 正文 评论内容 评价内容 评论文本 评论正文 "
    "评价详情 买家评论 买家评价 用户评论 用户评价 初评内容 評論 評價 內容 評論內容 評價內容"
)
_TEXT_SUFFIX_PATTERN = (
    "(?:内容|內容|文本|正文|详情|詳情|文字|原文|信息|描述|text|content|body|details?|description)"
)
# Names that may denote the review. They count if no column of TEXT_COLUMN_NAMES has reviews.
TEXT_COLUMN_PATTERN = _compile_name_pattern(
    "(?:买家|買家|用户|用戶|顾客|顧客|客户|客戶|客人|会员|住客|消费者|商品|产品|订单|原始|首次|初次|主"
    "|user|customer|buyer|guest|product|raw)?"
    "(?:评论|評論|评价|評價|点评|點評|留言|反馈|评语|初评|首评|短评|意见|心得|原文|内容|文本"
    "|comments?|reviews?|feedback|rate(?=content)|content|text|body)"
    f"{_TEXT_SUFFIX_PATTERN}?"
)
FOLLOW_UP_COLUMN_PATTERN = _compile_name_pattern(
    "(?:买家|用户)?(?:追评|追評|追加(?:评论|评价|評論|評價)?|followup"
    "|(?:followup|append|additional|after)(?:comment|review|(?=content|text)))"
    f"{_TEXT_SUFFIX_PATTERN}?"
)
# Matches part of the name of a column that may hold prose, but never the review.
METADATA_COLUMN_PATTERN = re.compile(
    "回复|回覆|答复|回应|解释|^(?:商家|卖家|賣家|店家|掌柜|客服)|标题|標題|名|昵称|暱稱|作者|会员|用户$"
    "|地址|网址|链接|时间|時間|日期|编号|編號|单号|序号|星级|评分|評分|等级|级别|类型|类别|标签"
    "|商品$|产品$|店铺|规格|型号|颜色|金额|价格$|备注|说明|数$|数量|追评|追加"
    "|reply|response|^(?:seller|merchant|owner)|title|name|author|address|url|link|time|date|id$"
    "|star|rating|score|price|type|tag|sku|label|aspect|category|polarity|term|opinion|evidence"
    "|description"
)
ID_COLUMN_NAMES = _parse_names(
    "id review_id comment_id 评论id 评价id 编号 订单号 订单编号 order_id 序号"
)
SPLIT_COLUMN_NAMES = _parse_names("split 划分")
ASPECT_COLUMN_NAMES = _parse_names("aspect aspect_category 方面 属性 维度")
CATEGORY_COLUMN_NAMES = _parse_names("category 类别")  # an aspect category or a product category
TERM_COLUMN_NAMES = _parse_names("term aspect_term target 方面词 属性词 评价对象")
TERM_START_COLUMN_NAMES = _parse_names("term_start start from")
TERM_END_COLUMN_NAMES = _parse_names("term_end end to")
OPINION_COLUMN_NAMES = _parse_names("opinion opinion_term opinion_words 观点词 情感词")
POLARITY_COLUMN_NAMES = _parse_names("polarity sentiment 极性 情感 情感极性 情感倾向 label 标签")

# In a wide table, these columns are never aspects, even if their values are valid labels.
NON_ASPECT_COLUMN_NAMES = (
    *ID_COLUMN_NAMES,
    *SPLIT_COLUMN_NAMES,
    *POLARITY_COLUMN_NAMES,
    *_parse_names(
        "star stars rating score date time index quantity likes unnamed:0 "
        "星级 评分 日期 时间 数量 点赞数 回复数 评价类型 评价等级"
    ),
)
