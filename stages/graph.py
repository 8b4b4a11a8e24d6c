"""Mine cue words from the training split, and build every review's aspect graph from them."""

from aspectgraph.data.storage import read_corpus
from aspectgraph.settings import Settings
from aspectgraph.text.cues import mine_cues, write_cues
from aspectgraph.text.graph import build_corpus_graphs, write_graphs
from aspectgraph.text.pos_tagging import read_words
from aspectgraph.training.initial_model import inherit_cues, inherit_settings
from initial_inputs import read_initial_model
from stage_runner import CORPUS_DIRECTORY, CUES_PATH, GRAPHS_PATH, WORDS_PATH, run_stage


def graph(settings: Settings) -> None:
    corpus = read_corpus(CORPUS_DIRECTORY)
    initial_model = read_initial_model()
    cue_settings = inherit_settings(settings, initial_model).cues
    mined_cues = mine_cues(corpus, read_words(WORDS_PATH), cue_settings)
    cues = inherit_cues(mined_cues, corpus.task.categories, initial_model)
    write_cues(CUES_PATH, cues)
    write_graphs(GRAPHS_PATH, build_corpus_graphs(corpus, read_words(WORDS_PATH), cues))


if __name__ == "__main__":
    run_stage(graph)
