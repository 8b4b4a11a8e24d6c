"""Join the labels to their texts, and collect the unlabelled texts for the student."""

from aspectgraph.data.corpus_loader import load_corpus
from aspectgraph.data.download import fetch_general_texts
from aspectgraph.data.general import (
    RESTAURANT_DOMAIN,
    SourceText,
    read_source_texts,
    write_general_corpus,
)
from aspectgraph.data.splits import assign_splits, hash_text
from aspectgraph.files import write_json
from aspectgraph.schema import Corpus, Review
from aspectgraph.settings import DataSettings, SpliceSettings
from aspectgraph.text.splicing import splice_corpus
from ready_paths import (
    CORPUS_DIRECTORY,
    PARAMS,
    READY_DIRECTORY,
    STUDENT_TEXTS_PATH,
    configure_logging,
)


def load_general_corpus() -> Corpus:
    return assign_splits(load_corpus(CORPUS_DIRECTORY, DataSettings()), DataSettings())


def collect_training_reviews(corpus: Corpus) -> list[Review]:
    """Return the training split and the spliced reviews of the teacher."""
    splice_settings = SpliceSettings(ratio=PARAMS["general-large"]["splice.ratio"])
    train_reviews = [review for review in corpus.reviews if review.split == "train"]
    return train_reviews + splice_corpus(corpus, [], splice_settings).reviews


def collect_student_texts(corpus: Corpus, sources: list[SourceText]) -> list[str]:
    """Return the teacher's training texts and unlabelled ones, excluding those of dev and test."""
    texts = [review.text for review in collect_training_reviews(corpus)]
    labelled_hashes = set(map(hash_text, corpus.texts))
    for kind, limits in PARAMS["unlabelled"].items():
        text_by_hash = {
            hash_text(source.text): source.text
            for source in sources
            if (source.domain == RESTAURANT_DOMAIN) == (kind == "restaurant")
            and len(source.text) <= limits["max_length"]
        }
        sampled_hashes = sorted(text_by_hash.keys() - labelled_hashes)[: limits["count"]]
        texts += [text_by_hash[text_hash] for text_hash in sampled_hashes]
    return texts


def main() -> None:
    configure_logging()
    text_paths = [READY_DIRECTORY / name for name in PARAMS["text_files"]]
    text_by_id = read_source_texts(text_paths) if text_paths else fetch_general_texts()
    CORPUS_DIRECTORY.mkdir(parents=True, exist_ok=True)
    write_general_corpus(text_by_id, CORPUS_DIRECTORY)
    write_json(
        STUDENT_TEXTS_PATH, collect_student_texts(load_general_corpus(), list(text_by_id.values()))
    )


if __name__ == "__main__":
    main()
