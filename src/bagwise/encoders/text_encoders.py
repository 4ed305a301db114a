"""Documents as bags of passages."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize

from bagwise._arrays.runs import row_runs
from bagwise._runtime.messages import require_extra, warn
from bagwise._runtime.stored import stored
from bagwise.bags import Bags
from bagwise.encoders.base import Encoder
from bagwise.encoders.cache import Extract
from bagwise.encoders.documents import UNSPACED, count_paragraphs, passage_spans
from bagwise.encoders.files import SUFFIXES
from bagwise.encoders.originals import originals_of, remember_originals, text_of
from bagwise.encoders.pretrained import PRETRAINED_RULES, PretrainedEncoder
from bagwise.encoders.reduction import fit_projection
from bagwise.parameters import COUNT, check_parameters, parameterised

MAX_PARAGRAPHS = 100_000

# Longer runs of letters are encoded data, and would widen every row of `vocabulary_`.
_WORD = re.compile(r"\b\w{2,40}\b")
_UNSPACED_RUN = re.compile(f"[{UNSPACED}]+")
_skips_encoding = ContextVar("skips_encoding", default=False)


@contextmanager
def passages_only() -> Iterator[None]:
    """Cut the documents that are read inside into passages, but leave out the slow encoding.

    Each passage's one feature is its length. That is enough for ranking by words.
    """
    token = _skips_encoding.set(True)
    try:
        yield
    finally:
        _skips_encoding.reset(token)


def is_passages_only() -> bool:
    """Tell whether this runs inside `passages_only`."""
    return _skips_encoding.get()


class _DocumentEncoder(Encoder):
    kind = "documents"
    _inputs_per_task = 16

    max_characters: int
    encoding: str

    def fit_transform(self, X: Any, y: Any = None, groups: ArrayLike | None = None) -> Bags:
        """Fit on the documents `X` and return their bags, as `Encoder.fit_transform` describes."""
        if not is_passages_only():
            return super().fit_transform(X, y, groups)
        check_parameters(self, self._constraints)
        inputs = self.collect(X)
        documents = self._checked_items(inputs)
        spans = [self._passages(each, lambda passage: True).places for each in documents]
        start, end = np.concatenate(spans).T
        bags = Bags.from_matrix(
            (end - start)[:, None].astype(np.float32),
            np.cumsum([0, *map(len, spans)]),
            ids=list(inputs),
            groups=groups,
            origins={"start": start, "end": end},
            encoder=clone(self),
        )
        remember_originals(bags, documents)
        return bags

    def _collect_files(self, files: dict[str, Path]) -> dict[str, Any]:
        """Leave out a folder's empty documents. In a list, that would shift the labels."""
        empty = dict.fromkeys(name for name, path in files.items() if self._is_empty(path))
        if 0 < len(empty) < len(files):
            warn(
                "These documents were left out, as they hold no text: "
                f"{', '.join(map(repr, empty))}."
            )
            files = {name: path for name, path in files.items() if name not in empty}
        return super()._collect_files(files)

    def _is_empty(self, document: Path) -> bool:
        try:
            return not count_paragraphs(self._text(document), 1)
        except ValueError:  # it is named later, with all the others
            return False

    def _preparer(self, ids: Sequence[str]) -> Callable[[str, Any], Path | str]:
        def prepare(bag_id: str, document: Any) -> Path | str:
            if not isinstance(document, Path | str):
                raise ValueError(f"Expected text or a pathlib.Path, not {type(document)}.")
            if isinstance(document, str) and _names_a_file(document):
                raise ValueError(f"A string is taken as text; to read {document}, pass a Path.")
            name = document if isinstance(document, Path) else "The document"
            count = count_paragraphs(self._text(document), MAX_PARAGRAPHS + 1)
            if not count:
                raise ValueError(f"{name} holds no text.")
            if count > MAX_PARAGRAPHS:
                raise ValueError(f"{name} has over {MAX_PARAGRAPHS:,} paragraphs; cut it up.")
            return document

        return prepare

    def _text(self, document: Path | str) -> str:
        return text_of(document, self.encoding)

    def _content(self, item: Path | str) -> bytes:
        return self._text(item).encode()

    def _passages(self, document: Path | str, fits: Callable[[str], bool]) -> Extract:
        text = self._text(document)
        spans = passage_spans(text, lambda part: len(part) <= self.max_characters and fits(part))
        return Extract(np.array([text[start:end] for start, end in spans], object), np.array(spans))


def _names_a_file(text: str) -> bool:
    return text.lower().endswith(SUFFIXES["documents"]) and os.path.isfile(text)


def awaits_embedding(bags: Bags) -> bool:
    """Tell whether `passages_only` kept a language model from encoding these bags."""
    return isinstance(bags.encoder, TextEncoder) and not hasattr(bags.encoder, "n_features_out_")


def with_embedding(bags: Bags, report: Callable[[int], None] | None = None) -> Bags:
    """Do the encoding that these bags await, if any. `report` gets the count done, often."""
    if not awaits_embedding(bags):
        return bags
    documents = dict(zip(bags.ids.tolist(), originals_of(bags) or (), strict=True))
    encoder = clone(bags.encoder)
    if report is None:
        encoded = encoder.fit_transform(documents)
    else:
        encoder.set_params(n_components=None)  # a PCA would need all the documents at once
        names, parts = list(documents), list[Bags]()
        for run in row_runs(len(names), encoder._inputs_per_task):
            encode = encoder.transform if parts else encoder.fit_transform
            parts.append(encode({name: documents[name] for name in names[run]}))
            report(min(run.stop, len(names)))
        remember_originals(encoded := Bags.concatenate(parts), list(documents.values()))
    kept = ("groups", "sites", "covariates", "provenance")
    return encoded.replace(**{name: getattr(bags, name) for name in kept})


def _load_sentence_model(model: str, revision: str | None, device: str) -> Any:
    library = require_extra("sentence_transformers", "encoders")
    network = library.SentenceTransformer(
        model, revision=revision, device=device, trust_remote_code=False
    )
    if not callable(getattr(network, "tokenizer", None)) or not network.max_seq_length:
        raise ValueError("it does not take text.")
    return network.float()


@stored("TextEncoder")
@parameterised
class TextEncoder(_DocumentEncoder, PretrainedEncoder):
    """Cut each document into passages, and describe each with a sentence-transformers model.

    Inputs are texts, or files as `pathlib.Path`. Each becomes a bag, whose instances are its
    passages. A passage is a paragraph; one that is too long for `max_characters` or for the model
    is split, at the end of a sentence where possible. ``bags.origins`` gives each passage's
    ``start`` and ``end``, in characters.

    Parameters
    ----------
    model : str or path, default="sentence-transformers/all-MiniLM-L6-v2"
        The model's name on the Hugging Face hub, or a folder. The default is for English, so choose
        a multilingual one for other languages.
    revision : str, optional
        The model's branch, tag or commit on the hub; by default the latest. Set it to get the same
        features in a later study. A fitted encoder always keeps to the commit that it first used.
    max_characters : int, default=1000
        A longer paragraph is split into several passages. Lower it to locate the evidence more
        exactly, at the price of more instances with less context each.
    encoding : str, default="utf-8"
        The text encoding of the files. Set it, for example to "cp1252", if they are refused as not
        UTF-8.
    n_components : int, optional
        Reduce the features to at most this many by a PCA, which is fitted on the training inputs.
        That saves time and memory later, but loses detail. By default all features are kept.
    batch_size : int, default=16
        How many passages go through the model at once. More can be quicker on a GPU; lower it if
        memory runs out.
    device : str, optional
        The torch device that runs the model, such as "cpu" or "cuda". The default is the GPU if
        there is one.
    cache : bool, default=True
        Keep each input's features on disk, under ``$BAGWISE_CACHE``, so that a later run encodes
        only new inputs. Turn it off if the data must leave no trace there.
    """

    model: str | os.PathLike[str] = "sentence-transformers/all-MiniLM-L6-v2"
    revision: str | None = None
    max_characters: int = 1000
    encoding: str = "utf-8"
    n_components: int | None = None
    batch_size: int = 16
    device: str | None = None
    cache: bool = True

    _constraints = PRETRAINED_RULES | {"max_characters": COUNT}
    _feature_settings = ("revision_", "max_characters")

    def _extract(self, items: list[Path | str]) -> list[Extract]:
        with self._network(_load_sentence_model) as model:
            prompt = model.prompts.get(model.default_prompt_name) or ""

            def fits(passage: str) -> bool:
                tokens = model.tokenizer(prompt + passage, verbose=False)["input_ids"]
                return len(tokens) <= model.max_seq_length

            cut = [self._passages(item, fits) for item in items]
            passages = [passage for document in cut for passage in document.instances]
            features = model.encode(passages, batch_size=self.batch_size, show_progress_bar=False)
        parts = np.split(features, np.cumsum([len(document.places) for document in cut])[:-1])
        return [Extract(part, each.places) for part, each in zip(parts, cut, strict=True)]

    def _summary(self) -> str:
        return f"passages through {self._model_name()}"


@stored("TfidfEncoder", "vocabulary_ idf_")
@parameterised
class TfidfEncoder(_DocumentEncoder):
    """Cut each document into passages, and describe each by the words that it uses.

    Word counts are weighted by TF-IDF, reduced by SVD and scaled to length 1. It needs no
    pretrained model. Inputs, passages and ``bags.origins`` are as for `TextEncoder`. In scripts
    that put no space between words, such as Chinese, each letter and each pair of letters counts as
    a word.

    Parameters
    ----------
    n_components : int, default=300
        The most features that the SVD keeps. More preserve finer differences in wording, and make
        later steps slower.
    max_words : int, default=20000
        The size of the vocabulary, which takes the commonest of the words that occur in two
        passages or more. Raise it if rare words matter.
    max_characters : int, default=1000
        A longer paragraph is split into several passages. Lower it to locate the evidence more
        exactly, at the price of more instances with less context each.
    encoding : str, default="utf-8"
        The text encoding of the files. Set it, for example to "cp1252", if they are refused as not
        UTF-8.

    Attributes
    ----------
    vocabulary_ : ndarray of str, shape (n_words,)
        The words that are counted.
    idf_ : ndarray of shape (n_words,)
        The weight of each word, which is higher for rarer ones.
    components_ : ndarray of shape (n_features_out, n_words)
        The directions of the SVD.
    """

    n_components: int = 300
    max_words: int = 20000
    max_characters: int = 1000
    encoding: str = "utf-8"

    _constraints = {"n_components": COUNT, "max_words": COUNT, "max_characters": COUNT}
    _feature_settings = ("max_characters",)
    _inputs_per_task = 256
    _preprocessing = 2  # the first took a whole run of unspaced letters for one word

    def describe(self) -> str:
        """Say in one line how instances are made."""
        return f"passages as TF-IDF, reduced by SVD to at most {self.n_components} features"

    def _extract(self, items: list[Path | str]) -> list[Extract]:
        return [self._passages(item, lambda passage: True) for item in items]

    def _learn(self, instances: NDArray[Any], folds: NDArray[Any]) -> NDArray[Any]:
        vectorizer = self._vectorizer(min_df=2, max_features=self.max_words)
        try:
            weights = vectorizer.fit_transform(instances)
        except ValueError as error:
            raise ValueError(
                "TF-IDF needs words that occur in more than one passage. Give more documents."
            ) from error
        self.vocabulary_ = vectorizer.get_feature_names_out().astype(str)
        self.idf_ = vectorizer.idf_
        self.components_, features = fit_projection(weights, folds, self.n_components)
        return normalize(features)

    def _apply(self, instances: NDArray[Any]) -> NDArray[Any]:
        vectorizer = self._vectorizer(vocabulary=self.vocabulary_.tolist())
        vectorizer.idf_ = self.idf_
        return normalize(vectorizer.transform(instances) @ self.components_.T)

    def _vectorizer(self, **vocabulary: Any) -> TfidfVectorizer:
        words = _WORD.findall if self.preprocessing_ == 1 else _words
        return TfidfVectorizer(
            tokenizer=words, token_pattern=None, sublinear_tf=True, dtype=np.float32, **vocabulary
        )


def _words(text: str) -> list[str]:
    runs = _UNSPACED_RUN.findall(text)
    pairs = [run[at : at + 2] for run in runs for at in range(len(run) - 1)]
    return [*_WORD.findall(_UNSPACED_RUN.sub(" ", text)), *"".join(runs), *pairs]
