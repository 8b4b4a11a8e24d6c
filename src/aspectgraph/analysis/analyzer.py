"""The public prediction API, which the CLI, the report and the server also use."""

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from pickle import PicklingError
from typing import TYPE_CHECKING, Any

from aspectgraph.analysis.engine_loader import load_engine
from aspectgraph.analysis.model_lookup import resolve_model_directory
from aspectgraph.analysis.model_reference import ModelReference, load_referenced_model
from aspectgraph.data.taxonomy_file import TaxonomySource, read_taxonomy
from aspectgraph.errors import UserError
from aspectgraph.inference.engine import Engine, Logits, ModelOutput
from aspectgraph.inference.features import Example
from aspectgraph.inference.metadata import ModelMetadata
from aspectgraph.inference.postprocessing import build_opinions, build_result
from aspectgraph.inference.preprocessing import Preprocessor
from aspectgraph.inference.requests import (
    PredictionRequest,
    Term,
    chunk_requests,
    parse_aspects,
    parse_requests,
)
from aspectgraph.inference.results import MAX_CHARACTERS, MAX_TERMS, Opinion, Result
from aspectgraph.inference.taxonomy import Taxonomy
from aspectgraph.inference.trimming import find_trimmed_spans
from aspectgraph.schema import Span
from aspectgraph.text.screening import detect_script, has_no_content

if TYPE_CHECKING:
    import pandas as pd

_REFUSED = Result(status="refused")
_NO_OPINION = Result(status="no_opinion")


class Analyzer:
    """Predicts the opinions in reviews with one model.

    An analyzer from `load` can be pickled. The pickle refers to the model's files, which each
    process loads once, on first use.
    """

    def __init__(
        self, metadata: ModelMetadata, engine: Engine, taxonomy: TaxonomySource | None = None
    ) -> None:
        self.metadata = metadata
        self.engine = engine
        self.taxonomy: Taxonomy | None = None
        if taxonomy is not None:
            if not metadata.task.detects_categories:
                raise UserError(
                    "a taxonomy requires a model that detects categories, such as general"
                )
            self.taxonomy = Taxonomy(read_taxonomy(taxonomy), metadata.task.categories)
        self._preprocessor = Preprocessor(metadata, engine.tokenizer)
        self._model_reference: ModelReference | None = None

    def __getstate__(self) -> dict[str, Any]:
        if self._model_reference is None:
            raise PicklingError("only an Analyzer from Analyzer.load can be pickled")
        lazy_names = ("engine", "_preprocessor")
        return {name: value for name, value in vars(self).items() if name not in lazy_names}

    # These two run only after unpickling. They are lazy because an error during unpickling would
    # not reach the caller: it kills the worker, and `multiprocessing.Pool` then blocks forever.
    @cached_property
    def engine(self) -> Engine:
        engine, _ = load_referenced_model(self._model_reference)
        return engine

    @cached_property
    def _preprocessor(self) -> Preprocessor:
        _, preprocessor = load_referenced_model(self._model_reference)
        return preprocessor

    @classmethod
    def load(
        cls,
        model: str | Path | None = None,
        engine: str = "auto",
        taxonomy: TaxonomySource | None = None,
    ) -> Analyzer:
        """Load a model.

        Args:
            model: A model directory, `general` (the default) or `general-large`.
            engine: `auto`, `onnx`, or `float32` or `bfloat16` for PyTorch in that precision.
            taxonomy: Your own aspects, each with example words and the model's categories that
                it absorbs: a YAML file, a two-column sheet or a mapping such as
                `{"续航": ["电池", "待机"], "配送": ["物流", "包装"]}`.
        """
        model_directory = resolve_model_directory(model)
        analyzer = cls(
            ModelMetadata.load(model_directory), load_engine(model_directory, engine), taxonomy
        )
        analyzer._model_reference = ModelReference.create(model, model_directory, engine)
        return analyzer

    @property
    def aspects(self) -> list[str]:
        """The model's categories, as changed by the taxonomy. Empty for a term model."""
        return list(self.taxonomy.aspects if self.taxonomy else self.metadata.task.categories)

    def predict(
        self,
        texts: Iterable[str | None],
        aspects: Iterable[str] | None = None,
        terms: Iterable[Sequence[Term]] | None = None,
        *,
        assume_mentioned: bool = False,
    ) -> list[Result]:
        """Predict the opinions in each text.

        Args:
            texts: The reviews. A missing text, a placeholder or a bare number has no opinion.
            aspects: Report only these categories, in this order. Those that a text does not
                mention are in its result's `unmentioned_aspects`. For a term model, classify
                these terms wherever they occur.
            terms: For a term model, one list per text of strings or (start, end) spans.
            assume_mentioned: Give each category in `aspects` a polarity, even if the text does
                not mention it. A model that cannot detect categories always does so.

        Returns:
            One result per text. A text over 100,000 characters or 200 terms is refused, and so
            is a text in a script that the model was not trained on.
        """
        return list(self.stream(texts, aspects, terms, assume_mentioned=assume_mentioned))

    def stream(
        self,
        texts: Iterable[str | None],
        aspects: Iterable[str] | None = None,
        terms: Iterable[Sequence[Term]] | None = None,
        *,
        assume_mentioned: bool = False,
    ) -> Iterator[Result]:
        """Like `predict`, but consume `texts` and yield the results one chunk at a time."""
        aspects = parse_aspects(aspects)
        requests = self.build_requests(texts, aspects, terms)
        yield from self.predict_requests(requests, aspects, assume_mentioned=assume_mentioned)

    def predict_frame(
        self,
        reviews: pd.DataFrame | str | os.PathLike[str],
        aspects: Iterable[str] | None = None,
        *,
        text_column: str | None = None,
        assume_mentioned: bool = False,
    ) -> pd.DataFrame:
        """Predict a table of reviews, as the `predict` command does.

        Args:
            reviews: A DataFrame, or the path of a file.
            aspects: As in `predict`.
            text_column: The column that holds the reviews. By default it is detected.
            assume_mentioned: As in `predict`.

        Returns:
            The prediction table, with one row per opinion. A DataFrame's columns keep their
            types, and its index becomes `id` unless it has an id column.
        """
        from aspectgraph.analysis.frame_prediction import predict_frame  # it imports pandas

        return predict_frame(self, reviews, parse_aspects(aspects), text_column, assume_mentioned)

    def build_requests(
        self,
        texts: Iterable[str | None],
        aspects: Sequence[str] | None,
        terms: Iterable[Sequence[Term]] | None,
    ) -> Iterator[PredictionRequest]:
        """Validate the arguments of `predict` and convert them into requests."""
        self.validate_aspects(aspects, has_terms=terms is not None)
        task = self.metadata.task
        if task.has_categories:
            return parse_requests(texts, terms, [], task.extracts_opinions)
        has_requested_terms = aspects is not None or terms is not None
        extracts_opinions = task.extracts_opinions and not has_requested_terms
        return parse_requests(texts, terms, aspects or [], extracts_opinions)

    def predict_requests(
        self,
        requests: Iterable[PredictionRequest],
        aspects: Sequence[str] | None,
        *,
        assume_mentioned: bool = False,
    ) -> Iterator[Result]:
        """Run the model on the output of `build_requests`. The other arguments are `predict`'s."""
        if assume_mentioned and aspects is None:
            raise UserError("assume_mentioned (--assume-mentioned) requires aspects, got none")
        task = self.metadata.task
        categories = parse_aspects(aspects) if task.has_categories else None
        assumes_mentions = assume_mentioned or not task.detects_categories
        assumed_categories = categories if categories and assumes_mentions else ()
        for chunk in chunk_requests(requests):
            # Shop exports contain many duplicates, which are predicted once.
            result_by_request = {
                request: self._screen_request(request) for request in dict.fromkeys(chunk)
            }
            accepted = [request for request, result in result_by_request.items() if result is None]
            opinions_by_request = self._predict_opinions(accepted, assumed_categories)
            for request, opinions in zip(accepted, opinions_by_request, strict=True):
                result_by_request[request] = build_result(opinions, categories)
            yield from (result_by_request[request] or _NO_OPINION for request in chunk)

    def preprocess_requests(self, requests: Sequence[PredictionRequest]) -> list[Example]:
        return self._preprocessor.build_examples(requests)

    def predict_logits(self, requests: Iterable[PredictionRequest]) -> Logits:
        """Return the stacked, uncalibrated logits of `requests`, for scoring."""
        review_logits: list[Logits] = []
        for chunk in chunk_requests(map(self._blank_if_screened, requests)):
            unique_requests = list(dict.fromkeys(chunk))
            outputs = self._run_model(unique_requests)
            logits_by_request = {
                request: output.logits
                for request, (_, output) in zip(unique_requests, outputs, strict=True)
            }
            review_logits += [logits_by_request[request] for request in chunk]
        return Logits.stack(review_logits)

    def describe_refusal(self, text: str) -> str:
        """Return the reason why a review with this `text` was refused."""
        if len(text) > MAX_CHARACTERS:
            return f"over {MAX_CHARACTERS:,} characters"
        if self._has_unknown_script(text):
            return "the model was not trained on its language"
        return f"over {MAX_TERMS} terms"

    def validate_aspects(self, aspects: Sequence[str] | None, has_terms: bool = False) -> None:
        """Raise a UserError unless the model can classify `aspects`, or terms if `has_terms`."""
        task = self.metadata.task
        if not task.has_categories:
            if aspects is None and not has_terms and task.requires_aspects:
                raise UserError(
                    "this model classifies terms but cannot extract them: give aspects or terms"
                )
            return
        categories = ", ".join(self.aspects)
        if has_terms:
            raise UserError(f"this model classifies categories, not terms; it has {categories}")
        if aspects is None:
            if task.requires_aspects:
                model_name = self.metadata.settings.model.name
                raise UserError(
                    f"{model_name} cannot detect aspects: give aspects, out of {categories}"
                )
        elif unknown_aspects := [aspect for aspect in aspects if aspect not in self.aspects]:
            raise UserError(f"the model has no aspect {unknown_aspects[0]!r}; it has {categories}")

    def _predict_opinions(
        self, requests: list[PredictionRequest], assumed_aspects: Sequence[str]
    ) -> list[list[Opinion]]:
        """Return each request's opinions, including at least one on each of `assumed_aspects`."""
        build = partial(build_opinions, self.metadata, requests, self._run_model(requests))
        if self.taxonomy is None:
            return build(assumed_aspects)
        texts = [request.text for request in requests]
        opinions_by_request = list(map(self.taxonomy.assign_aspects, texts, build(()), strict=True))
        if assumed_aspects:
            forced_by_request = build(self.metadata.task.categories)
            for text, opinions, forced in zip(
                texts, opinions_by_request, forced_by_request, strict=True
            ):
                for aspect in set(assumed_aspects) - {opinion.aspect for opinion in opinions}:
                    opinions.append(self.taxonomy.assume_opinion(text, aspect, forced))
        return opinions_by_request

    def _screen_request(self, request: PredictionRequest) -> Result | None:
        """Return the result of a request that must not reach the model, otherwise None."""
        if request.exceeds_limits:
            return _REFUSED
        if has_no_content(request.text):
            return _NO_OPINION
        if self._has_unknown_script(request.text):
            return _REFUSED
        has_nodes = self.metadata.task.has_categories or bool(request.term_spans)
        return None if has_nodes or request.extracts_opinions else _NO_OPINION

    def _blank_if_screened(self, request: PredictionRequest) -> PredictionRequest:
        """Replace a text that `predict` would not classify, unless terms refer to it."""
        is_screened = has_no_content(request.text) or self._has_unknown_script(request.text)
        return request._replace(text="") if is_screened and not request.term_spans else request

    def _has_unknown_script(self, text: str) -> bool:
        scripts = self.metadata.scripts
        return bool(scripts) and detect_script(text) not in scripts

    def _run_model(self, requests: list[PredictionRequest]) -> list[tuple[Example, ModelOutput]]:
        if self.metadata.trims_text:
            spans = find_trimmed_spans(requests, self.metadata.calibration, self._run_on_spans)
        else:
            spans = [(0, len(request.text)) for request in requests]
        return self._run_on_spans(requests, spans)

    def _run_on_spans(
        self, requests: list[PredictionRequest], spans: list[Span]
    ) -> list[tuple[Example, ModelOutput]]:
        """Run the model on one span of each text. Output offsets refer to the whole text."""
        excerpts = [
            request._replace(text=request.text[start:end])
            for request, (start, end) in zip(requests, spans, strict=True)
        ]
        examples = self.preprocess_requests(excerpts)
        for example, (start, _) in zip(examples, spans, strict=True):
            if start:
                example.tokens.offsets[:] += start
        return list(zip(examples, self.engine.predict_batch(examples), strict=True))


def resolve_analyzer(
    model: Analyzer | str | os.PathLike[str] | None, engine: str, taxonomy: TaxonomySource | None
) -> Analyzer:
    """Load `model` or, if it is an Analyzer, apply any `taxonomy` to its model."""
    if not isinstance(model, Analyzer):
        return Analyzer.load(None if model is None else os.fspath(model), engine, taxonomy)
    return model if taxonomy is None else Analyzer(model.metadata, model.engine, taxonomy)
