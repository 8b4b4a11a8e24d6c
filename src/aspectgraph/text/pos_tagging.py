"""Word segmentation and part-of-speech tagging with HanLP, with offsets into the original text."""

import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import redirect_stderr
from itertools import batched
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
from tqdm import tqdm

from aspectgraph.errors import UserError, get_first_line, require_extra
from aspectgraph.files import hash_directory, read_parquet, write_parquet
from aspectgraph.settings import PosSettings
from aspectgraph.text.normalization import normalize_text, split_phrases

type TaggerDigests = dict[str, str | None]  # by component: "tokenizer" and "tagger"

_SHIPPED_MODELS_DIRECTORY = Path(__file__).parent / "hanlp"
_REVIEWS_PER_CHUNK = 500
_MAX_BATCH_CHARACTERS = 2000
_MIN_MULTITHREADED_SIZE = 200  # characters or words

_WORDS_SCHEMA = pa.schema(
    [("review", pa.int32())]
    + [(name, pa.list_(pa.string())) for name in ("words", "tags")]
    + [(name, pa.list_(pa.int32())) for name in ("starts", "ends")]
)


class TaggedWords(NamedTuple):
    """One review's words, in order: `text[starts[i]:ends[i]] == words[i]`."""

    words: list[str]
    tags: list[str]
    starts: list[int]
    ends: list[int]


class _TaggedSpan(NamedTuple):
    start: int
    end: int
    tag: str


class Tagger:
    """A HanLP tokenizer and tagger, each given as a shipped name, a published name or a path."""

    def __init__(self, settings: PosSettings) -> None:
        self._tokenizer = _load_component("tokenizer", settings.tokenizer)
        self._tagger = _load_component("tagger", settings.tagger)
        self._tokenizer.config.output_spans = True  # words alone would lose the whitespace

    def tag(self, texts: Iterable[str]) -> Iterator[TaggedWords]:
        for chunk in batched(texts, _REVIEWS_PER_CHUNK):
            phrases_by_review = [split_phrases(normalize_text(text)) for text in chunk]
            unique_phrases = {phrase for phrases in phrases_by_review for _, phrase in phrases}
            spans_by_phrase = self._tag_phrases(sorted(unique_phrases))
            for text, phrases in zip(chunk, phrases_by_review, strict=True):
                spans = [
                    _TaggedSpan(start=offset + span.start, end=offset + span.end, tag=span.tag)
                    for offset, phrase in phrases
                    for span in spans_by_phrase[phrase]
                ]
                yield TaggedWords(
                    words=[text[span.start : span.end] for span in spans],
                    tags=[span.tag for span in spans],
                    starts=[span.start for span in spans],
                    ends=[span.end for span in spans],
                )

    def tag_words(self, sentences: list[list[str]]) -> list[list[str]]:
        """Return the tags of `sentences` that are already segmented into words."""
        return _run_component(self._tagger, sentences)

    def _tag_phrases(self, phrases: list[str]) -> dict[str, list[_TaggedSpan]]:
        segmentations = _run_component(self._tokenizer, phrases)  # lists of (word, start, end)
        tag_lists = self.tag_words([[word for word, _, _ in words] for words in segmentations])
        return {
            phrase: [
                _TaggedSpan(start=start, end=end, tag=tag)
                for (_, start, end), tag in zip(words, tags, strict=True)
            ]
            for phrase, words, tags in zip(phrases, segmentations, tag_lists, strict=True)
        }


def tag_reviews(texts: Sequence[str], settings: PosSettings, output_path: Path) -> None:
    """The `tag` stage: write the words and tags of `texts` to a Parquet file."""
    tagged_reviews = tqdm(Tagger(settings).tag(texts), "tag", len(texts), unit="review")
    write_words(output_path, tagged_reviews)


def compute_tagger_digests(settings: PosSettings) -> TaggerDigests:
    """Hash each component's files. A published name has no digest, since HanLP versions it."""
    directories = {role: _find_component_directory(role, name) for role, name in settings}
    return {role: hash_directory(path) if path else None for role, path in directories.items()}


def write_words(path: Path, reviews: Iterable[TaggedWords]) -> None:
    rows = ({"review": index} | words._asdict() for index, words in enumerate(reviews))
    write_parquet(path, _WORDS_SCHEMA, rows)


def read_words(path: Path) -> Iterator[TaggedWords]:
    for row in read_parquet(path):
        yield TaggedWords(
            words=row["words"], tags=row["tags"], starts=row["starts"], ends=row["ends"]
        )


def _run_component(component: Any, inputs: list[Any]) -> list[Any]:
    import torch
    from hanlp.common.dataset import SortingSamplerBuilder

    sampler_builder = SortingSamplerBuilder(batch_max_tokens=_MAX_BATCH_CHARACTERS)
    thread_count = torch.get_num_threads()
    # After a small job, torch's other threads would spin on the cores that the encoder needs next.
    is_small_job = sum(map(len, inputs)) < _MIN_MULTITHREADED_SIZE
    torch.set_num_threads(1 if is_small_job else thread_count)
    try:
        with torch.inference_mode():
            return component.predict(inputs, sampler_builder=sampler_builder)
    finally:
        torch.set_num_threads(thread_count)


def _find_component_directory(role: str, name: str) -> Path | None:
    candidates = (_SHIPPED_MODELS_DIRECTORY / name / role, Path(name))
    return next(filter(Path.is_dir, candidates), None)


def _find_root_cause(error: BaseException) -> BaseException:
    """Return the error that HanLP was handling if its handler failed to import pkg_resources."""
    is_handler_failure = isinstance(error, ModuleNotFoundError) and error.name == "pkg_resources"
    return (error.__context__ or error) if is_handler_failure else error


def _load_component(role: str, name: str) -> Any:
    with require_extra("train", "a model that uses part-of-speech tags or cue words"):
        import hanlp
    from hanlp.components.taggers.transformers.transformer_tagger import TransformerTagger
    from hanlp.components.tokenizers.transformer import TransformerTaggingTokenizer

    directory = _find_component_directory(role, name)
    if not directory and name not in hanlp.pretrained.ALL:
        raise UserError(
            f"pos.{role}: {name!r} is neither a directory nor a model that HanLP publishes"
        )
    options = {}
    if directory and (directory / "encoder").is_dir():
        # Overrides the path in the saved config, so that the directory can be moved.
        options["transformer"] = str(directory.resolve() / "encoder")
    location = str(directory.resolve()) if directory else name
    try:
        with redirect_stderr(io.StringIO()):  # on failure, HanLP prints a bug report template
            component = hanlp.load(location, verbose=False, devices=-1, **options)
    except Exception as error:  # HanLP propagates any exception from its downloader or from torch
        reason = get_first_line(_find_root_cause(error))
        raise UserError(f"pos.{role}: HanLP cannot load {name}: {reason}") from None
    is_tokenizer = isinstance(component, TransformerTaggingTokenizer)
    if not isinstance(component, TransformerTagger) or is_tokenizer != (role == "tokenizer"):
        raise UserError(
            f"pos.{role}: {name} is a {type(component).__name__}, not a transformer {role}"
        )
    return component
