"""Proteins as bags of domains or windows."""

import os
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bagwise._arrays.runs import row_runs
from bagwise._runtime.messages import require_extra, warn
from bagwise._runtime.stored import stored
from bagwise.encoders.base import Encoder
from bagwise.encoders.cache import Extract
from bagwise.encoders.files import refuse_all
from bagwise.encoders.pretrained import (
    ANNOTATIONS,
    PRETRAINED_RULES,
    PretrainedEncoder,
    load_transformer,
)
from bagwise.encoders.proteins import clean_sequence, read_domains, read_fasta, window_spans
from bagwise.parameters import COUNT, NONE, parameterised, whole_number

AMINO_ACID_GROUPS = ("AGV", "ILFP", "YMTSC", "HNQW", "RK", "DE")

_GROUP_OF = {acid: group for group, acids in enumerate(AMINO_ACID_GROUPS) for acid in acids}
_LONGEST_CONTEXT = 1022  # the most residues that ESM models were trained on
_SPAN_RULES = {"window": whole_number(3), "domains": ANNOTATIONS}


class _Item(NamedTuple):
    residues: str
    spans: NDArray[np.int64]


class _ProteinEncoder(Encoder):
    kind = "proteins"
    _annotations = "domains"

    window: int
    domains: str | os.PathLike[str] | None

    @property
    def has_domains(self) -> bool:
        """Whether instances are the domains of a table."""
        return self.domains is not None

    def _collect_files(self, files: dict[str, Path]) -> dict[str, Any]:
        sequences: dict[str, str] = {}
        problems = []
        for path in files.values():
            try:
                for protein, sequence in read_fasta(path):
                    if protein in sequences:
                        raise ValueError(
                            f"The id {protein!r} in {path} was already used by a record. Give "
                            "every protein an id of its own."
                        )
                    sequences[protein] = sequence
            except ValueError as error:
                problems.append(str(error))
        refuse_all(problems, len(files), "FASTA files")
        return sequences

    def _preparer(self, ids: Sequence[str]) -> Callable[[str, Any], _Item]:
        domains = {} if self.domains is None else read_domains(Path(self.domains))
        if self.has_domains and (absent := [name for name in ids if name not in domains]):
            problem = f"{self.domains} has no domain for {len(absent)} of {len(ids)} proteins"
            if len(absent) == len(ids):
                raise ValueError(
                    f"{problem}. Its ids must be those of the FASTA file, such as {ids[0]!r}."
                )
            warn(f"{problem}, such as {absent[0]!r}. Those were cut into windows.")

        def prepare(bag_id: str, sequence: Any) -> _Item:
            if not isinstance(sequence, str):
                raise ValueError(f"Expected a sequence as text, not {type(sequence)}.")
            residues = clean_sequence(sequence)
            if bag_id not in domains:
                return _Item(residues, window_spans(len(residues), self.window))
            if (last := max(end for _, end in domains[bag_id])) > len(residues):
                raise ValueError(
                    f"A domain ends at {last}, past its {len(residues)} residues. Check the table "
                    "of domains against the sequence."
                )
            return _Item(residues, np.array(domains[bag_id]))

        return prepare

    def _content(self, item: _Item) -> bytes:
        return f"{item.residues}{item.spans.tolist()}".encode()

    def _parts(self) -> str:
        return "domains" if self.has_domains else f"windows of {self.window} residues"


@stored("TriadEncoder")
@parameterised
class TriadEncoder(_ProteinEncoder):
    """Cut each protein into windows or domains, and count the runs of three residues in each.

    It needs no pretrained model. Amino acids fall into the six `AMINO_ACID_GROUPS`, so there are
    216 kinds of run, or triad. Feature ``36 a + 6 b + c`` is the share of the runs whose groups are
    a, b and c; runs with any other letter are skipped. Inputs are sequences, or a FASTA file.
    ``bags.origins`` gives each instance's ``start`` and ``end``, counted from 0 with the end
    excluded.

    Parameters
    ----------
    window : int, default=100
        The number of residues in each instance. Windows overlap by about half. Shorter ones locate
        a motif more exactly, but give more instances.
    domains : path, optional
        A table with the columns ``id,start,end``, counted from 1 with the end included. Give it if
        you know the proteins' domains: each is then an instance, in place of the windows.
    n_components : int, optional
        Reduce the features to at most this many by a PCA, which is fitted on the training inputs.
        That saves time and memory later, but loses detail. By default all features are kept.
    """

    window: int = 100
    domains: str | os.PathLike[str] | None = None
    n_components: int | None = None

    _constraints = _SPAN_RULES | {"n_components": COUNT | NONE}
    _feature_settings = ("window", "has_domains")
    _inputs_per_task = 512

    def _extract(self, items: list[_Item]) -> list[Extract]:
        return [Extract(_triad_frequencies(*item), item.spans) for item in items]

    def _summary(self) -> str:
        return f"{self._parts()} as 216 triad frequencies"


def _triad_frequencies(residues: str, spans: NDArray[np.int64]) -> NDArray[np.float32]:
    groups = np.array([_GROUP_OF.get(acid, 216) for acid in residues])
    triads = np.minimum(36 * groups[:-2] + 6 * groups[1:-1] + groups[2:], 216)
    runs = [triads[start : max(start, end - 2)] for start, end in spans]
    counts = np.array([np.bincount(run, minlength=217)[:216] for run in runs], np.float32)
    return counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)


def _load_protein_model(model: str, revision: str | None, device: str) -> tuple[Any, Any]:
    network = load_transformer(model, revision, device)
    if network.config.model_type != "esm":
        raise ValueError("it is not an ESM protein model.")
    tokenizers = require_extra("transformers", "encoders").AutoTokenizer
    return network, tokenizers.from_pretrained(model, revision=revision, trust_remote_code=False)


@stored("ESMEncoder")
@parameterised
class ESMEncoder(_ProteinEncoder, PretrainedEncoder):
    """Cut each protein into windows or domains, and describe each with the ESM-2 language model.

    The model reads the whole protein, in stretches of at most 1,022 residues, and an instance is
    the mean of its residues' vectors. Inputs and ``bags.origins`` are as for `TriadEncoder`.

    Parameters
    ----------
    model : str or path, default="facebook/esm2_t6_8M_UR50D"
        An ESM model: its name on the Hugging Face hub, or a folder. The default is the smallest
        ESM-2; larger ones are much slower.
    revision : str, optional
        The model's branch, tag or commit on the hub; by default the latest. Set it to get the same
        features in a later study. A fitted encoder always keeps to the commit that it first used.
    window : int, default=100
        The number of residues in each instance. Windows overlap by about half. Shorter ones locate
        a motif more exactly, but give more instances.
    domains : path, optional
        A table with the columns ``id,start,end``, counted from 1 with the end included. Give it if
        you know the proteins' domains: each is then an instance, in place of the windows.
    n_components : int, optional
        Reduce the features to at most this many by a PCA, which is fitted on the training inputs.
        That saves time and memory later, but loses detail. By default all features are kept.
    batch_size : int, default=4
        How many sequences go through the model at once. More can be quicker on a GPU; lower it if
        memory runs out.
    device : str, optional
        The torch device that runs the model, such as "cpu" or "cuda". The default is the GPU if
        there is one.
    cache : bool, default=True
        Keep each input's features on disk, under ``$BAGWISE_CACHE``, so that a later run encodes
        only new inputs. Turn it off if the data must leave no trace there.
    """

    model: str | os.PathLike[str] = "facebook/esm2_t6_8M_UR50D"
    revision: str | None = None
    window: int = 100
    domains: str | os.PathLike[str] | None = None
    n_components: int | None = None
    batch_size: int = 4
    device: str | None = None
    cache: bool = True

    _constraints = PRETRAINED_RULES | _SPAN_RULES
    _feature_settings = ("revision_", "window", "has_domains")
    _inputs_per_task = 64

    def _extract(self, items: list[_Item]) -> list[Extract]:
        stretches = [_stretches(item.residues) for item in items]
        vectors = self._residue_vectors({each for own in stretches for each in own})
        extracts = []
        for item, own in zip(items, stretches, strict=True):
            residues = np.concatenate([vectors[stretch] for stretch in own])
            means = [residues[start:end].mean(axis=0) for start, end in item.spans]
            extracts.append(Extract(np.array(means), item.spans))
        return extracts

    def _residue_vectors(self, stretches: set[str]) -> dict[str, NDArray[np.float32]]:
        ordered = sorted(stretches, key=lambda each: (len(each), each))  # for little padding
        vectors = {}
        with self._network(_load_protein_model) as (network, tokenizer):
            for run in row_runs(len(ordered), self.batch_size):
                batch = ordered[run]
                # ESM has no token for J, and would merge a run of unknown letters into one.
                known = [stretch.replace("J", "X") for stretch in batch]
                tokens = tokenizer(known, padding=True, return_tensors="pt").to(network.device)
                hidden = network(**tokens).last_hidden_state.cpu().numpy()
                for stretch, rows in zip(batch, hidden, strict=True):
                    vectors[stretch] = rows[1 : len(stretch) + 1]  # row 0 is the start token
        return vectors

    def _summary(self) -> str:
        return f"{self._parts()} through {self._model_name()}"


def _stretches(residues: str) -> list[str]:
    count = -(-len(residues) // _LONGEST_CONTEXT)
    return [residues[a:b] for a, b in pairwise(np.arange(count + 1) * len(residues) // count)]
