"""Convert prediction requests into a trained model's features."""

from collections.abc import Iterable, Sequence

from aspectgraph.errors import UserError
from aspectgraph.inference.features import Example, build_example
from aspectgraph.inference.metadata import ModelMetadata
from aspectgraph.inference.requests import PredictionRequest
from aspectgraph.text.cues import CueMatcher
from aspectgraph.text.graph import AspectGraph, build_category_graphs, build_term_graph
from aspectgraph.text.pos_tagging import Tagger, compute_tagger_digests
from aspectgraph.text.windows import WindowTokenizer


class Preprocessor:
    def __init__(self, metadata: ModelMetadata, tokenizer: WindowTokenizer) -> None:
        self._metadata = metadata
        self._tokenizer = tokenizer
        self._tagger = load_tagger(metadata)

    def build_examples(self, requests: Sequence[PredictionRequest]) -> list[Example]:
        metadata = self._metadata
        texts = [request.text for request in requests]
        tokenized_reviews = self._tokenizer.tokenize(texts, metadata.training_lengths)
        tagged_reviews = list(self._tagger.tag(texts))
        graphs: Iterable[AspectGraph]
        if metadata.task.has_categories:
            graphs = build_category_graphs(texts, tagged_reviews, metadata.cues)
        else:
            graphs = (
                build_term_graph(request.text, sorted(request.term_spans)) for request in requests
            )
        return [
            build_example(tokens, words, graph, metadata.task.categories, metadata.tag_vocabulary)
            for tokens, words, graph in zip(tokenized_reviews, tagged_reviews, graphs, strict=True)
        ]


def load_tagger(metadata: ModelMetadata) -> Tagger | CueMatcher:
    """Load HanLP only if the model was trained with it and uses its words or tags."""
    uses_tags = metadata.tag_vocabulary and metadata.settings.model.pos
    if not (metadata.tagger_digests and (metadata.cues or uses_tags)):
        return CueMatcher(metadata.cues)
    pos_settings = metadata.settings.pos
    tagger = Tagger(pos_settings)
    if compute_tagger_digests(pos_settings) != metadata.tagger_digests:
        names = " and ".join(dict.fromkeys(name for _, name in pos_settings))
        raise UserError(f"the HanLP files of {names} differ from those used to train the model")
    return tagger
