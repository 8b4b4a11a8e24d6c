"""Convert the downloaded tables into reviews and annotations, split into train, dev and test."""

from aspectgraph.data.corpus_loader import load_corpus
from aspectgraph.data.splits import assign_splits
from aspectgraph.data.storage import write_corpus
from aspectgraph.settings import Settings
from initial_inputs import read_initial_model
from stage_runner import CORPUS_DIRECTORY, DOWNLOAD_DIRECTORY, run_stage


def prepare(settings: Settings) -> None:
    corpus = load_corpus(DOWNLOAD_DIRECTORY, settings.data)
    initial_model = read_initial_model()
    known_categories = initial_model.categories if initial_model else ()
    write_corpus(CORPUS_DIRECTORY, assign_splits(corpus, settings.data, known_categories))


if __name__ == "__main__":
    run_stage(prepare)
