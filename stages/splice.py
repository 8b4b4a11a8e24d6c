"""Splice clauses of the training split into reviews of mixed polarity, and tag and encode them."""

from aspectgraph.data.storage import read_corpus, write_corpus
from aspectgraph.models.encoder import Encoder
from aspectgraph.models.state_cache import store_states
from aspectgraph.settings import Settings
from aspectgraph.text.cues import read_cues
from aspectgraph.text.splicing import splice_corpus
from aspectgraph.training.initial_model import inherit_settings, write_model_words
from initial_inputs import read_initial_model
from stage_runner import (
    CORPUS_DIRECTORY,
    CUES_PATH,
    ENCODER_DIRECTORY,
    SPLICED_DIRECTORY,
    SPLICED_STATES_PATH,
    SPLICED_WORDS_PATH,
    resolve_tagger_paths,
    run_stage,
)


def splice(settings: Settings) -> None:
    SPLICED_DIRECTORY.mkdir(exist_ok=True)
    corpus = splice_corpus(read_corpus(CORPUS_DIRECTORY), read_cues(CUES_PATH), settings.splice)
    if not corpus.reviews:
        return
    write_corpus(SPLICED_DIRECTORY, corpus)
    initial_model = read_initial_model()
    settings = inherit_settings(resolve_tagger_paths(settings), initial_model)
    write_model_words(corpus.texts, settings.pos, initial_model, SPLICED_WORDS_PATH)
    encoder = Encoder(settings.encoder, ENCODER_DIRECTORY)
    store_states(encoder, list(encoder.tokenizer.tokenize(corpus.texts)), SPLICED_STATES_PATH)


if __name__ == "__main__":
    run_stage(splice)
