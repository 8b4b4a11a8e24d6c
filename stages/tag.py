"""Segment each review into words and tag their parts of speech, with HanLP."""

from aspectgraph.data.storage import read_texts
from aspectgraph.files import write_json
from aspectgraph.settings import Settings
from aspectgraph.training.initial_model import (
    inherit_settings,
    resolve_tagger_digests,
    write_model_words,
)
from initial_inputs import read_initial_model
from stage_runner import (
    CORPUS_DIRECTORY,
    TAGGER_DIGESTS_PATH,
    WORDS_PATH,
    resolve_tagger_paths,
    run_stage,
)


def tag(settings: Settings) -> None:
    initial_model = read_initial_model()
    pos_settings = inherit_settings(resolve_tagger_paths(settings), initial_model).pos
    write_model_words(read_texts(CORPUS_DIRECTORY), pos_settings, initial_model, WORDS_PATH)
    write_json(TAGGER_DIGESTS_PATH, resolve_tagger_digests(pos_settings, initial_model))


if __name__ == "__main__":
    run_stage(tag)
