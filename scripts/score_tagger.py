"""Score a HanLP tokenizer and tagger on a treebank file, starting from unsegmented sentences."""

import argparse
import json
from collections.abc import Set
from itertools import accumulate, pairwise
from pathlib import Path
from typing import NamedTuple

from aspectgraph.settings import SHIPPED_TAGGER, PosSettings
from aspectgraph.text.pos_tagging import Tagger
from treebank import Sentence, read_treebank


class WordSpan(NamedTuple):
    sentence_index: int
    start: int
    end: int


type TagByWord = dict[WordSpan, str]


def collect_gold_tags(sentences: list[Sentence]) -> TagByWord:
    tag_by_word = {}
    for sentence_index, sentence in enumerate(sentences):
        boundaries = accumulate(map(len, sentence.words), initial=0)
        for (start, end), tag in zip(pairwise(boundaries), sentence.tags, strict=True):
            tag_by_word[WordSpan(sentence_index=sentence_index, start=start, end=end)] = tag
    return tag_by_word


def predict_tags(tagger: Tagger, sentences: list[Sentence]) -> TagByWord:
    tag_by_word = {}
    for sentence_index, words in enumerate(tagger.tag(sentence.text for sentence in sentences)):
        for start, end, tag in zip(words.starts, words.ends, words.tags, strict=True):
            tag_by_word[WordSpan(sentence_index=sentence_index, start=start, end=end)] = tag
    return tag_by_word


def compute_f1(gold: Set[object], predicted: Set[object]) -> float:
    return 2 * len(gold & predicted) / (len(gold) + len(predicted))


def compute_tagging_accuracy(tagger: Tagger, sentences: list[Sentence]) -> float:
    """Return the fraction of correct tags when `tagger` receives the gold segmentation."""
    predicted_tag_lists = tagger.tag_words([sentence.words for sentence in sentences])
    is_correct = [
        predicted_tag == gold_tag
        for predicted_tags, sentence in zip(predicted_tag_lists, sentences, strict=True)
        for predicted_tag, gold_tag in zip(predicted_tags, sentence.tags, strict=True)
    ]
    return sum(is_correct) / len(is_correct)


def score_tagger(tagger: Tagger, sentences: list[Sentence]) -> dict[str, float]:
    """Return the metrics of `tagger` on `sentences`, in percent."""
    gold = collect_gold_tags(sentences)
    predicted = predict_tags(tagger, sentences)
    scores = {
        "segmentation_f1": compute_f1(gold.keys(), predicted.keys()),
        "tagging_accuracy_on_gold_words": compute_tagging_accuracy(tagger, sentences),
        "word_and_tag_f1": compute_f1(gold.items(), predicted.items()),
    }
    return {name: round(100 * value, 2) for name, value in scores.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("treebank", type=Path)
    parser.add_argument("--tokenizer", default=SHIPPED_TAGGER)
    parser.add_argument("--tagger", default=SHIPPED_TAGGER)
    args = parser.parse_args()
    tagger = Tagger(PosSettings(tokenizer=args.tokenizer, tagger=args.tagger))
    print(json.dumps(score_tagger(tagger, read_treebank(args.treebank)), indent=2))


if __name__ == "__main__":
    main()
