"""Pin, load and run pretrained models from the Hugging Face hub or a local folder."""

import hashlib
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

from bagwise._runtime.devices import find_device
from bagwise._runtime.messages import require_extra
from bagwise.encoders.base import Encoder
from bagwise.encoders.files import list_files
from bagwise.parameters import BOOLEAN, COUNT, NONE, Rule

PATH = Rule("a name or path", lambda value: isinstance(value, str | os.PathLike))
ANNOTATIONS = Rule("a path", lambda value: value is True or PATH.accepts(value)) | NONE
PRETRAINED_RULES = {
    "model": PATH,
    "n_components": COUNT | NONE,
    "batch_size": COUNT,
    "cache": BOOLEAN,
}

_MODEL_SUFFIXES = (".safetensors", ".bin", ".json", ".txt", ".model")
_FOLDER_PREFIX = "sha256:"
_one_at_a_time = threading.Lock()  # tokenizers and the loading code are not thread-safe


class PretrainedEncoder(Encoder):
    """An encoder that runs a pretrained model.

    Attributes
    ----------
    revision_ : str
        The hub commit, or a digest of the local folder. Later calls use exactly this model.
    """

    _stored = "revision_ folder_"
    model: str | os.PathLike[str]
    revision: str | None
    device: str | None

    def unfitted(self) -> Self:
        """Return a clone that keeps to the same revision of the model."""
        same = {"model": self.folder_} if self.folder_ else {"revision": self.revision_}
        return super().unfitted().set_params(**same)

    def _pinned(self) -> Self:
        if Path(self.model).is_dir():
            self.revision_ = _folder_digest(Path(self.model))
            self.folder_: str | None = str(Path(self.model).resolve())
            return self
        # The hub's cache files every download under its commit, and answers when offline.
        config = model_file(str(self.model), self.revision, "config.json")
        if config is None:
            raise ValueError(
                f"{self.model} has no config.json, so it is not a transformers model. Choose one "
                "that is."
            )
        self.revision_, self.folder_ = config.parent.name, None
        return self

    @contextmanager
    def _network(self, load: Callable[[str, str | None, str], Any]) -> Iterator[Any]:
        """Yield ``load(model, revision, device)``, which each process calls once, for inference."""
        torch = require_extra("torch", "encoders")
        with _one_at_a_time:
            device = find_device(self.device, is_fitted=hasattr(self, "n_features_out_"))
            network = _load_once(load, self._source(), self.revision_, device)
            # The caller's autocast would put half-precision features into the cache.
            with torch.inference_mode(), torch.autocast(torch.device(device).type, enabled=False):
                yield network

    def _source(self) -> str:
        """A folder may have been given relative to another directory."""
        return self.folder_ if self.folder_ and not Path(self.model).is_dir() else str(self.model)

    def _model_name(self) -> str:
        revision = getattr(self, "revision_", "").removeprefix(_FOLDER_PREFIX)
        return f"{self.model} (revision {revision[:10]})" if revision else str(self.model)


def model_file(model: str, revision: str | None, name: str) -> Path | None:
    """Return one of a model's files, downloading it if need be, or None if it has no such file."""
    if Path(model).is_dir():
        return Path(model, name) if Path(model, name).is_file() else None
    hub = require_extra("huggingface_hub", "encoders")
    errors = require_extra("huggingface_hub.errors", "encoders")
    try:
        return Path(hub.hf_hub_download(model, name, revision=revision))
    except errors.RemoteEntryNotFoundError:
        return None
    except (OSError, ValueError) as error:
        at = f" at revision {revision}" if revision else ""
        raise ValueError(
            f"{model!r} is not a folder, and no model of that name{at} could be fetched from the "
            f"Hugging Face hub: {_first_line(error)}"
        ) from error


def local_model_file(model: str, revision: str | None, name: str) -> Path | None:
    """Like `model_file`, but ask no network: None also if the file was never downloaded."""
    if Path(model).is_dir():
        return model_file(model, revision, name)
    hub = require_extra("huggingface_hub", "encoders")
    found = hub.try_to_load_from_cache(model, name, revision=revision)
    return Path(found) if isinstance(found, str) else None


def load_transformer(model: str, revision: str | None, device: str, **settings: Any) -> Any:
    """Load a model without its head, refusing one that would be left partly random."""
    transformers = require_extra("transformers", "encoders")
    network, report = transformers.AutoModel.from_pretrained(
        model,
        revision=revision,
        dtype="float32",
        trust_remote_code=False,
        output_loading_info=True,
        **settings,
    )
    if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
        raise ValueError(f"its weights lack {missing[0]}.")
    if timm_settings := getattr(network.config, "pretrained_cfg", None):  # a model of timm
        heads = timm_settings.get("classifier") or "head"
        spare = tuple(f"{name}." for name in ([heads] if isinstance(heads, str) else heads))
        unused = (key.removeprefix("timm_model.") for key in report["unexpected_keys"])
        if dropped := sorted(key for key in unused if not key.startswith(spare)):
            raise ValueError(f"the network that it describes has no place for {dropped[0]}.")
    if report["missing_keys"]:
        network.pooler = None  # it was never trained
    return network.to(device).eval()


@lru_cache(maxsize=1)
def _load_once(load: Callable[..., Any], model: str, revision: str, device: str) -> Any:
    is_local = revision.startswith(_FOLDER_PREFIX)
    if is_local and not (Path(model).is_dir() and _folder_digest(Path(model)) == revision):
        raise ValueError(
            f"The folder {model} does not hold the model that this encoder was fitted with. "
            "If that has moved, give its folder as the encoder's `model`."
        )
    try:
        with _quiet_transformers():
            return load(model, None if is_local else revision, device)
    except (OSError, ValueError, RuntimeError) as error:
        raise ValueError(f"Cannot use the model {model}: {_first_line(error)}") from error


@contextmanager
def _quiet_transformers() -> Iterator[None]:
    """Hide the report on unused heads and the loading bar, which would garble our own."""
    logging = require_extra("transformers", "encoders").logging
    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()


def _folder_digest(folder: Path) -> str:
    files = [path for path in list_files(folder).values() if path.suffix in _MODEL_SUFFIXES]
    if not files:
        raise ValueError(
            f"The folder {folder} holds no model. Give the folder that has the model's config.json "
            "and weights."
        )
    digest = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return _FOLDER_PREFIX + digest.hexdigest()


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
