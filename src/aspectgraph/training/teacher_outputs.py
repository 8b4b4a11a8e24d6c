"""Store a teacher model's outputs on disk, as distillation targets."""

import json
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save_file
from scipy.special import expit

from aspectgraph.files import write_atomically
from aspectgraph.inference.engine import Logits, ModelOutput
from aspectgraph.inference.features import Example
from aspectgraph.inference.span_decoding import ExtractedOpinions
from aspectgraph.text.span_links import SpanPair


class TeacherOutput(NamedTuple):
    """One review's targets. Start and end tokens are omitted: the student's windows differ."""

    logits: Logits
    attention: np.ndarray  # (tokens, aspects), possibly padded with zero columns
    context: np.ndarray  # (tokens, width)
    span_probabilities: np.ndarray  # (tokens, span length − 1, span type); empty without spans


def write_teacher_outputs(
    path: Path, examples: Sequence[Example], outputs: Sequence[ModelOutput]
) -> None:
    logits = Logits.stack(output.logits for output in outputs)
    attentions, contexts, span_logits = [], [], []
    for example, output in zip(examples, outputs, strict=True):
        text_mask = example.tokens.text_mask
        padding_width = logits.polarity.shape[1] - example.node_count
        attentions.append(np.pad(output.attention.T[text_mask], ((0, 0), (0, padding_width))))
        contexts.append(np.asarray(output.context)[text_mask])
        if output.span_logits is not None:
            span_logits.append(output.span_logits[text_mask])
    arrays = {
        "token_offsets": np.cumsum([0, *map(len, contexts)]),
        "attention": np.vstack(attentions, dtype=np.float16),
        "context": np.vstack(contexts, dtype=np.float16),
        "polarity": logits.polarity,
    }
    if logits.mention is not None:
        arrays["mention"] = logits.mention
    if logits.extracted:
        arrays["opinion_logits"] = np.concatenate(
            [extracted.logits for extracted in logits.extracted]
        )
        arrays["opinion_span_logits"] = np.concatenate(
            [extracted.span_logits for extracted in logits.extracted]
        )
        arrays["spans"] = expit(np.concatenate(span_logits)).astype(np.float16)
    header = {"pairs": json.dumps([extracted.pairs for extracted in logits.extracted or ()])}
    with write_atomically(path) as temporary_path:
        contiguous_arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
        save_file(contiguous_arrays, temporary_path, header)


class TeacherOutputStore:
    """Random access to the reviews of several files. Only the logits are held in memory."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._locations: list[tuple[Path, slice]] = []
        self.logits: list[Logits] = []
        for path in paths:
            with safe_open(path, "np") as file:
                token_offsets = file.get_tensor("token_offsets").tolist()
                self.logits += _read_logits(file)
            self._locations += [(path, slice(start, end)) for start, end in pairwise(token_offsets)]

    def __getitem__(self, review_index: int) -> TeacherOutput:
        path, token_range = self._locations[review_index]
        with safe_open(path, "np") as file:
            logits = self.logits[review_index]
            return TeacherOutput(
                logits=logits,
                attention=file.get_slice("attention")[token_range],
                context=file.get_slice("context")[token_range],
                span_probabilities=file.get_slice("spans")[token_range]
                if logits.extracted
                else np.empty(0),
            )


def _read_logits(file: safe_open) -> list[Logits]:
    polarity = file.get_tensor("polarity")
    tensor_names = file.keys()
    mention = file.get_tensor("mention") if "mention" in tensor_names else None
    extracted = _read_extracted_opinions(file) if "opinion_logits" in tensor_names else None
    return [
        Logits(
            mention=None if mention is None else mention[index],
            polarity=polarity[index],
            extracted=None if extracted is None else [extracted[index]],
        )
        for index in range(len(polarity))
    ]


def _read_extracted_opinions(file: safe_open) -> list[ExtractedOpinions]:
    pairs_by_review = json.loads(file.metadata()["pairs"])
    review_ends = np.cumsum([len(pairs) for pairs in pairs_by_review])
    logits_by_review = np.split(file.get_tensor("opinion_logits"), review_ends[:-1])
    span_logits_by_review = np.split(file.get_tensor("opinion_span_logits"), review_ends[:-1])
    return [
        ExtractedOpinions(
            pairs=[SpanPair(*(span and tuple(span) for span in pair)) for pair in pairs],
            logits=logits,
            span_logits=span_logits,
        )
        for pairs, logits, span_logits in zip(
            pairs_by_review, logits_by_review, span_logits_by_review, strict=True
        )
    ]
