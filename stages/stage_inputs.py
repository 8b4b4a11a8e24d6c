"""Load the outputs of the earlier stages as the dataset of train, evaluate and search."""

from aspectgraph.data.storage import read_corpus
from aspectgraph.files import read_json
from aspectgraph.models.encoder import Encoder
from aspectgraph.text.cues import read_cues
from aspectgraph.text.graph import build_corpus_graphs, read_graphs
from aspectgraph.text.pos_tagging import read_words
from aspectgraph.training.dataset import Dataset, build_tag_vocabulary
from initial_inputs import read_initial_model
from stage_runner import (
    CORPUS_DIRECTORY,
    CUES_PATH,
    GRAPHS_PATH,
    SPLICED_DIRECTORY,
    SPLICED_STATES_PATH,
    SPLICED_WORDS_PATH,
    STATES_PATH,
    TAGGER_DIGESTS_PATH,
    WORDS_PATH,
)


def read_dataset(encoder: Encoder) -> Dataset:
    corpus = read_corpus(CORPUS_DIRECTORY)
    return Dataset.build(
        corpus,
        encoder,
        tagged_reviews=read_words(WORDS_PATH),
        graphs=read_graphs(GRAPHS_PATH),
        tag_vocabulary=build_tag_vocabulary(corpus, read_words(WORDS_PATH), read_initial_model()),
        cues=read_cues(CUES_PATH),
        tagger_digests=read_json(TAGGER_DIGESTS_PATH),
        states_path=STATES_PATH,
    )


def append_spliced_reviews(dataset: Dataset, encoder: Encoder) -> Dataset:
    if not SPLICED_WORDS_PATH.exists():  # nothing was spliced
        return dataset
    corpus = read_corpus(SPLICED_DIRECTORY)
    spliced_dataset = Dataset.build(
        corpus,
        encoder,
        tagged_reviews=read_words(SPLICED_WORDS_PATH),
        graphs=build_corpus_graphs(corpus, read_words(SPLICED_WORDS_PATH), dataset.cues),
        tag_vocabulary=dataset.tag_vocabulary,
        cues=dataset.cues,
        tagger_digests=dataset.tagger_digests,
        states_path=SPLICED_STATES_PATH,
    )
    return dataset.concatenate(spliced_dataset)
