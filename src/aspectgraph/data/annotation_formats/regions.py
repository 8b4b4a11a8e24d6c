"""Combine the labelled regions and the relations of an annotation tool into opinions."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any, NamedTuple

from aspectgraph.data.annotation_formats.records import SourceOpinion
from aspectgraph.data.column_names import (
    ASPECT_COLUMN_NAMES,
    OPINION_COLUMN_NAMES,
    TERM_COLUMN_NAMES,
    normalize_column_name,
)
from aspectgraph.data.label_parsing import normalize_cell, parse_label
from aspectgraph.schema import POLARITIES, Span
from aspectgraph.text.clauses import split_clauses
from aspectgraph.text.term_matching import is_valid_span


class Role(Enum):
    """What a region marks. The values are the labels in an exported labelling config."""

    TERM = "Term"
    OPINION = "Opinion"
    EVIDENCE = "Evidence"  # a clause that only carries a category and a polarity


_ROLE_BY_NAME = {
    **dict.fromkeys((*TERM_COLUMN_NAMES, *ASPECT_COLUMN_NAMES, "评价维度", "asp"), Role.TERM),
    **dict.fromkeys((*OPINION_COLUMN_NAMES, "观点", "评价词"), Role.OPINION),
    "evidence": Role.EVIDENCE,
}
_AFFIX_PATTERNS = (re.compile(r"(.+?)[-_](.+)"), re.compile(r"(.+)[-_](.+)"))


@dataclass(frozen=True, kw_only=True)
class Region:
    span: Span
    role: Role | None = None
    category: str = ""
    polarity: str = ""


class Relation(NamedTuple):
    source: Region
    target: Region
    labels: Sequence[str]


def parse_span(start: Any, end: Any) -> Span:
    """Return two JSON values as offsets. Conversions may have turned 2 into 2.0 or "2".

    Raises:
        ValueError: A value is not a non-negative integer.
    """
    start_digits, end_digits = normalize_cell(str(start)), normalize_cell(str(end))
    if not (start_digits.isdecimal() and end_digits.isdecimal()):
        raise ValueError(f"offsets must be non-negative integers, got {start!r} and {end!r}")
    return int(start_digits), int(end_digits)


def build_region(
    text: str, span: Span, labels: Iterable[str], category_labels: Iterable[str] = ()
) -> Region:
    """Return the region at `span`, without surrounding whitespace.

    A label is a role, a polarity, a category, or several, as in 评价维度##正向 or Pos-Aspect.

    Raises:
        ValueError: `span` is not within `text`, or the labels contradict each other.
    """
    if not is_valid_span(text, span):
        raise ValueError(f"{span} is not a valid span in a text of {len(text)} characters")
    words = text[slice(*span)]
    roles, polarities, categories = set(), set(), set(category_labels)
    for part in (part for label in labels for part in _split_label(label)):
        if role := _ROLE_BY_NAME.get(normalize_column_name(part)):
            roles.add(role)
        elif polarity := _parse_polarity(part):
            polarities.add(polarity)
        else:
            categories.add(part)
    for values in ({role.value for role in roles}, polarities, categories):
        if len(values) > 1:
            raise ValueError(
                f"{words!r} must have only one of the labels {', '.join(sorted(values))}"
            )
    start = span[0] + len(words) - len(words.lstrip())
    return Region(
        span=(start, start + len(words.strip())),
        role=next(iter(roles), None),
        category=next(iter(categories), ""),
        polarity=next(iter(polarities), ""),
    )


def link_regions(
    region_by_id: Mapping[Any, Region], relation: Mapping[str, Any], labels: Sequence[str]
) -> Relation:
    """Return the relation between the regions whose ids are its `from_id` and `to_id`.

    Raises:
        ValueError: No region has one of these ids.
    """
    region_ids = (relation["from_id"], relation["to_id"])
    for region_id in region_ids:
        if region_id not in region_by_id:
            raise ValueError(f"a relation refers to the region {region_id}, which does not exist")
    source, target = (region_by_id[region_id] for region_id in region_ids)
    return Relation(source=source, target=target, labels=labels)


def build_opinions(
    text: str, regions: Sequence[Region], relations: Sequence[Relation]
) -> list[SourceOpinion]:
    """Return one opinion per linked pair of a term and opinion words, and per unlinked region.

    The category and the polarity of opinion words take precedence over those of their term.
    Unlinked opinion words without a polarity belong to the nearest unlinked term in their clause.
    """
    pairs, linked_regions = [], set()
    for relation in relations:
        if pair := _orient_relation(relation):
            pairs.append(pair)
            linked_regions |= {relation.source, relation.target}
    unlinked_regions = [region for region in regions if region not in linked_regions]
    terms = [region for region in unlinked_regions if region.role in (Role.TERM, None)]
    for region in unlinked_regions:
        is_bare_opinion = region.role is Role.OPINION and not region.polarity
        if is_bare_opinion and (term := _find_nearest_term(text, region, terms)):
            pairs.append((term, region))
            linked_regions |= {term, region}
    opinions = [
        SourceOpinion(
            polarity=opinion.polarity or term.polarity,
            category=opinion.category or term.category,
            term=term.span,
            opinion=opinion.span,
        )
        for term, opinion in pairs
    ]
    return opinions + [
        _convert_region(region) for region in regions if region not in linked_regions
    ]


def _split_label(label: str) -> Iterator[str]:
    for part in filter(None, map(str.strip, label.split("##"))):
        matches = filter(None, (pattern.fullmatch(part) for pattern in _AFFIX_PATTERNS))
        affixed_parts = (match.groups() for match in matches)
        yield from next(
            (parts for parts in affixed_parts if any(map(_parse_polarity, parts))), [part]
        )


def _parse_polarity(label: str) -> str:
    """Return the polarity that `label` names, or else a blank. A number may be part of a name."""
    polarity = None if label.isdecimal() else parse_label(label, zero_class="neutral")
    return polarity if polarity in POLARITIES else ""


def _orient_relation(relation: Relation) -> tuple[Region, Region] | None:
    """Return the term and the opinion words, or None if `relation` links other regions."""
    term, opinion = relation.source, relation.target
    if term.role is Role.OPINION or opinion.role is Role.TERM:
        term, opinion = opinion, term
    if term.role not in (Role.TERM, None) or opinion.role not in (Role.OPINION, None):
        return None
    polarity = next(filter(None, map(_parse_polarity, relation.labels)), opinion.polarity)
    return term, replace(opinion, polarity=polarity)


def _find_nearest_term(text: str, opinion: Region, terms: Sequence[Region]) -> Region | None:
    opinion_start = opinion.span[0]
    clause_terms = [
        term
        for start, end in split_clauses(text)
        for term in terms
        if start <= opinion_start < end and start <= term.span[0] < end
    ]
    return min(
        clause_terms,
        key=lambda term: max(opinion_start - term.span[1], term.span[0] - opinion.span[1]),
        default=None,
    )


def _convert_region(region: Region) -> SourceOpinion:
    return SourceOpinion(
        polarity=region.polarity,
        category=region.category,
        term=region.span if region.role in (Role.TERM, None) else None,
        opinion=region.span if region.role is Role.OPINION else None,
    )
