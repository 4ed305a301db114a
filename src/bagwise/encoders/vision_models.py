"""Run a vision model as it was trained: with its own normalisation and its own pooling."""

import inspect
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bagwise._runtime.messages import require_extra, warn
from bagwise.encoders.pretrained import load_transformer, local_model_file, model_file

Patches = NDArray[np.uint8]
FindFile = Callable[[str, str | None, str], Path | None]

_IMAGENET = {"image_mean": (0.485, 0.456, 0.406), "image_std": (0.229, 0.224, 0.225)}
# The architectures for which `_plain_pooling` is known to be right.
PLAIN_TYPES = (
    "clip", "clip_vision_model", "convnext", "convnextv2", "deit", "dinov2",
    "dinov2_with_registers", "dinov3_vit", "regnet", "resnet", "swin", "swinv2", "vit",
)  # fmt: skip
_PLAIN_PROCESSOR = {
    "do_rescale": True,
    "rescale_factor": 1 / 255,
    "do_normalize": True,
    "rescale_offset": False,
    "include_top": False,
    "do_flip_channel_order": False,
}
_TIMM_ARGUMENTS = ("img_size", "patch_size", "init_values", "dynamic_img_size")
_NEEDS_OWN_CODE = (
    "its configuration alone does not build it, as with Virchow2 and H-optimus, whose model "
    "cards give code of their own. Extract features with that code, or with a tool such as "
    "TRIDENT, and give bagwise the folder of features."
)
WARNED_OF: set[str | None] = set()  # revisions


def is_plain(model: str, revision: str | None, find: FindFile = model_file) -> bool:
    """Tell from its settings alone that `VisionModel.plain` does all that the model needs."""
    if _settings(find(model, revision, "config.json")).get("model_type") not in PLAIN_TYPES:
        return False
    if not (stated := _settings(find(model, revision, "preprocessor_config.json"))):
        return find(model, revision, "processor_config.json") is None
    is_usual = all(stated.get(key, usual) == usual for key, usual in _PLAIN_PROCESSOR.items())
    return is_usual and all(stated.get(key) is not None for key in _IMAGENET)


def warn_if_misread(model: str, revision: str | None) -> None:
    """For an encoder of the first preprocessing, which took every model as plain."""
    with suppress(ImportError, OSError, ValueError):  # without the model's files, nobody can tell
        is_here = local_model_file(model, revision, "config.json")
        if not is_here or is_plain(model, revision, local_model_file):
            return
        warn(
            f"Encode the photographs again and refit. These features are from bagwise 0.1.0, which "
            f"took no account of the pooling and normalisation that {model} was trained with."
        )
        WARNED_OF.add(revision)


@dataclass(frozen=True)
class VisionModel:
    """A loaded network, with the steps before and after it."""

    network: Any
    normalise: Callable[[Patches], Any]
    pool: Callable[[Any, Any], Any]

    @classmethod
    def plain(cls, model: str, revision: str | None, device: str) -> Self:
        """Load a model that needs only its channel statistics, and a class token or a mean."""
        network = _load_network(model, revision, device)
        stated = _settings(model_file(model, revision, "preprocessor_config.json"))
        return cls(network, _standardiser(model, stated), _plain_pooling)

    @classmethod
    def with_processor(cls, model: str, revision: str | None, device: str) -> Self:
        """Load any other model."""
        config = _settings(model_file(model, revision, "config.json"))
        if "pretrained_cfg" in config:  # timm keeps its statistics there, and has no processor file
            require_extra("timm", "timm")
            stated = {f"image_{key}": value for key, value in config["pretrained_cfg"].items()}
            network = _load_timm_network(model, revision, device, config)
            return cls(network, _standardiser(model, stated), _pooler_output)
        network = _load_network(model, revision, device)
        if network.config.is_encoder_decoder:
            raise ValueError("it has a decoder, and gives no one vector for a picture.")
        if network.config.model_type == "vit_mae":
            _show_all_patches(network)
        files = ("preprocessor_config.json", "processor_config.json")
        if not any(model_file(model, revision, name) for name in files):
            return cls(network, _standardiser(model, {}), _own_pooling)
        processor = require_extra("transformers", "encoders").AutoImageProcessor.from_pretrained(
            model, revision=revision, trust_remote_code=False
        )
        return cls(network, partial(_process, processor), _own_pooling)

    def embed(self, patches: Sequence[Patches]) -> NDArray[np.float32]:
        """Return one vector for each square patch."""
        network = self.network
        options = {"interpolate_pos_encoding": True} if _interpolates(network) else {}
        try:
            pixels = self.normalise(np.stack(patches)).to(next(network.parameters()).device)
            return self.pool(network, network(pixel_values=pixels, **options)).cpu().numpy()
        except (AssertionError, AttributeError, RuntimeError, TypeError, ValueError) as error:
            if _is_out_of_memory(error):
                raise MemoryError(
                    f"The model ran out of memory on {len(patches)} patches at once. Free the "
                    "device, choose another with `device`, or use a smaller `image_size` or model."
                ) from error
            raise ValueError(
                f"The model gives no features for patches of {len(patches[0])} px. It may need the "
                f"`image_size` that it was trained at, often 224. Its own error was: {error}"
            ) from error


def _settings(path: Path | None) -> dict[str, Any]:
    return json.loads(path.read_bytes()) if path else {}


def _load_network(model: str, revision: str | None, device: str) -> Any:
    network = load_transformer(model, revision, device)
    if hasattr(network, "text_model"):  # CLIP and its relatives
        network = network.vision_model
    if "pixel_values" not in inspect.signature(network.forward).parameters:
        raise ValueError("it does not take pictures.")
    return network


def _load_timm_network(
    model: str, revision: str | None, device: str, config: dict[str, Any]
) -> Any:
    """Refuse a model whose configuration does not describe the network that its weights fit."""
    # transformers passes on only `model_args`, and adds a `num_classes` of its own.
    arguments = {name: config[name] for name in _TIMM_ARGUMENTS if name in config}
    arguments |= config.get("model_args") or {}
    arguments.pop("num_classes", None)
    try:
        network = load_transformer(model, revision, device, model_args=arguments)
    except (TypeError, ValueError, RuntimeError) as error:
        if _is_out_of_memory(error):
            raise
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        raise ValueError(f"{_NEEDS_OWN_CODE} (Loading it failed: {reason}.)") from error
    if getattr(network.timm_model, "global_pool", None) == "":
        raise ValueError(f"{_NEEDS_OWN_CODE} (It does not say how its tokens are pooled.)")
    return network


def _is_out_of_memory(error: Exception) -> bool:
    """Torch has a class for a full GPU, but only words for a failed allocation on the CPU."""
    torch = require_extra("torch", "encoders")
    return isinstance(error, torch.OutOfMemoryError) or "can't allocate memory" in str(error)


def _interpolates(network: Any) -> bool:
    accepted = inspect.signature(network.forward).parameters.keys()
    takes_it = accepted & {"interpolate_pos_encoding", "kwargs"}
    return hasattr(network.config, "patch_size") and bool(takes_it)


def _show_all_patches(network: Any) -> None:
    """A masked autoencoder would hide three quarters of the picture, at random."""
    torch = require_extra("torch", "encoders")

    def keep_all(sequence: Any, noise: Any = None) -> tuple[Any, Any, Any]:
        order = torch.arange(sequence.shape[1], device=sequence.device).expand(sequence.shape[:2])
        return sequence, torch.zeros_like(order), order

    network.embeddings.random_masking = keep_all


def _standardiser(model: str, stated: dict[str, Any]) -> Callable[[Patches], Any]:
    if not stated:
        warn(f"{model} has no image processor, so its input is normalised as for ImageNet.")
    mean, deviation = (np.array((_IMAGENET | stated)[key], np.float32) for key in _IMAGENET)
    torch = require_extra("torch", "encoders")
    return lambda patches: torch.from_numpy(
        (patches.astype(np.float32) / 255 - mean) / deviation
    ).permute(0, 3, 1, 2)


def _process(processor: Any, patches: Patches) -> Any:
    """The patches already have their size, and a crop would hide their edges."""
    pillow = require_extra("PIL.Image", "encoders")
    sizing = [step for step in ("do_resize", "do_center_crop") if hasattr(processor, step)]
    pictures = [pillow.fromarray(patch) for patch in patches]
    return processor(pictures, return_tensors="pt", **dict.fromkeys(sizing, False))["pixel_values"]


def _plain_pooling(network: Any, output: Any) -> Any:
    hidden = output.last_hidden_state
    if hidden.ndim == 4:
        return hidden.mean(dim=(2, 3))
    return hidden.mean(dim=1) if hasattr(network.config, "window_size") else hidden[:, 0]


def _pooler_output(network: Any, output: Any) -> Any:
    return output.pooler_output.flatten(1)


def _own_pooling(network: Any, output: Any) -> Any:
    if getattr(output, "pooler_output", None) is not None:
        return _pooler_output(network, output)
    hidden = output.last_hidden_state
    if hidden.ndim == 4:  # a square map, with its channels before or after
        return hidden.mean(dim=(2, 3) if hidden.shape[2] == hidden.shape[3] else (1, 2))
    names = [name for name, _ in network.named_parameters()]
    has_class_token = any(name.endswith(("cls_token", "class_embedding")) for name in names)
    return hidden[:, 0] if has_class_token else hidden.mean(dim=1)
