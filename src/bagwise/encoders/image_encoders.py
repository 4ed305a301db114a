"""Photographs as bags of patches."""

import os
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from bagwise._runtime.messages import require_extra, warn
from bagwise._runtime.stored import stored
from bagwise.encoders.base import Encoder
from bagwise.encoders.cache import Extract
from bagwise.encoders.depth import Levels, deep_pixels, own_levels
from bagwise.encoders.photographs import (
    find_mask,
    grid_boxes,
    open_as_first_preprocessing,
    open_photograph,
    opened,
    region_boxes,
)
from bagwise.encoders.pretrained import ANNOTATIONS, PRETRAINED_RULES, PretrainedEncoder
from bagwise.encoders.vision_models import WARNED_OF, VisionModel, is_plain, warn_if_misread
from bagwise.parameters import BOOLEAN, NONE, POSITIVE, Rule, parameterised, whole_number


def _between(low: int, high: int) -> Rule:
    return Rule(
        f"a whole number from {low} to {high:,}",
        lambda value: whole_number(low).accepts(value) and value <= high,
    )


class _Item(NamedTuple):
    photograph: Any
    mask: Path | None = None
    levels: Levels | None = None  # of black and white, for a picture of over 8 bits


class _PhotographEncoder(Encoder):
    kind = "photographs"
    _origin_names = ("left", "top", "right", "bottom")
    _stored = "levels_"
    _preprocessing = 2

    white_level: float | None
    levels_: NDArray[np.float64] | None

    def _is_path(self, given: Any) -> bool:
        return isinstance(given, str | os.PathLike)

    def _measured(self, photograph: Any) -> tuple[_Item, tuple[int, int]]:
        """Return the photograph with its own levels, and its size. Only a deep one is decoded."""
        with opened(photograph) as image:
            pixels = deep_pixels(photograph, image)
            levels = None if pixels is None else own_levels(pixels)
            return _Item(photograph, levels=levels), image.size

    def _with_shared_settings(self, items: list[_Item], *, is_training: bool) -> list[_Item]:
        """Put all deep pictures on one scale, so that a dim one stays dimmer than a bright one."""
        own = np.array([item.levels for item in items if item.levels])
        if is_training:
            self.levels_ = self._common_levels(own) if len(own) or self.white_level else None
        if not len(own):
            return items
        if self.preprocessing_ == 1:
            warn(
                "Refit this model. It was fitted with bagwise 0.1.0, which loses the brightness of "
                "pictures of over 8 bits such as these, and it keeps reading them in that way."
            )
            return items
        levels = self._common_levels(own) if self.levels_ is None else self.levels_
        black, white = levels.tolist()
        if self.white_level is None and self.levels_ is None:
            warn(
                f"The training pictures had 8 bits. In these deeper ones, {white:g} is taken as "
                "white. If that is wrong, set `white_level`."
            )
        n_beyond = np.sum((own[:, 0] < black) | (own[:, 1] > white))
        if n_beyond and self.white_level is None:
            warn(
                f"{n_beyond:,} of these pictures have values outside {black:g} to {white:g}, the "
                "range of the training pictures. Those values are clipped. To keep brighter "
                "values, fit again with a higher `white_level`."
            )
        return [item._replace(levels=item.levels and (black, white)) for item in items]

    def _common_levels(self, own: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.array(
            [0, self.white_level] if self.white_level else [own.min(), own.max()], float
        )

    def _revised_steps(self) -> list[Any]:
        return [] if self.levels_ is None else self.levels_.tolist()

    def _open(self, item: _Item) -> Any:
        if self.preprocessing_ == 1:
            return open_as_first_preprocessing(item.photograph)
        return open_photograph(item.photograph, item.levels)

    def _read_in_full(self, item: _Item) -> None:
        size = self._open(item).size
        if item.mask:
            region_boxes(item.mask, size)

    def _content(self, item: _Item) -> bytes:
        mask = item.mask.read_bytes() if item.mask else b""
        if isinstance(item.photograph, Path):
            return item.photograph.read_bytes() + mask + str(item.levels or "").encode()
        image = self._open(item)
        return str(image.size).encode() + image.tobytes() + mask


@stored("ImageEncoder", "uses_processor_")
@parameterised
class ImageEncoder(_PhotographEncoder, PretrainedEncoder):
    """Cut each photograph into patches, and describe each patch with a pretrained vision model.

    Inputs are paths, Pillow images or arrays. Each becomes a bag, whose instances are its patches.
    ``bags.origins`` gives each patch's ``left``, ``top``, ``right`` and ``bottom``, in pixels of
    the upright picture.

    Parameters
    ----------
    model : str or path, default="facebook/dinov2-small"
        A transformers vision model: its name on the Hugging Face hub, or a folder. One that was
        trained on pictures like yours usually gives better features.
    revision : str, optional
        The model's branch, tag or commit on the hub; by default the latest. Set it to get the same
        features in a later study. A fitted encoder always keeps to the commit that it first used.
    patches : int, default=6
        How many patches each picture is cut into, in a grid that follows its shape. Raise it if
        what matters is small; time grows in proportion.
    whole_picture : bool, default=False
        Add the whole photograph as a last instance. Try it if the label depends on the whole scene.
    masks : path, optional
        A folder of segmentation masks named like the photographs. Give it if you have outlined the
        objects: each region's bounding box is then a patch, in place of the grid.
    image_size : int, default=126
        Each patch is resized to a square of this many pixels a side. Larger keeps more detail, and
        is slower. Most models were trained at 224, and some accept no other size.
    white_level : float, optional
        The pixel value that stands for white in pictures of over 8 bits, such as 4095 for a 12-bit
        camera. By default it is inferred from the brightest training pixel; set it if later
        pictures may be brighter.
    n_components : int, optional
        Reduce the features to at most this many by a PCA, which is fitted on the training inputs.
        That saves time and memory later, but loses detail. By default all features are kept.
    batch_size : int, default=48
        How many patches go through the model at once. More can be quicker on a GPU; lower it if
        memory runs out.
    device : str, optional
        The torch device that runs the model, such as "cpu" or "cuda". The default is the GPU if
        there is one.
    cache : bool, default=True
        Keep each input's features on disk, under ``$BAGWISE_CACHE``, so that a later run encodes
        only new inputs. Turn it off if the data must leave no trace there.

    Attributes
    ----------
    levels_ : ndarray of shape (2,), or None
        The values of black and white in pictures of over 8 bits.
    uses_processor_ : bool
        Whether the model is run with its own preprocessing and pooling. It is False for common
        architectures, for which bagwise does those steps itself.
    """

    model: str | os.PathLike[str] = "facebook/dinov2-small"
    revision: str | None = None
    patches: int = 6
    whole_picture: bool = False
    masks: str | os.PathLike[str] | None = None
    image_size: int = 126
    white_level: float | None = None
    n_components: int | None = None
    batch_size: int = 48
    device: str | None = None
    cache: bool = True

    _constraints = PRETRAINED_RULES | {
        "patches": _between(1, 10_000),
        "whole_picture": BOOLEAN,
        "masks": ANNOTATIONS,
        "image_size": _between(16, 2048),
        "white_level": POSITIVE | NONE,
    }
    _feature_settings = ("revision_", "patches", "whole_picture", "has_masks", "image_size")
    _annotations = "masks"

    @property
    def has_masks(self) -> bool:
        """Whether patches are the regions of masks."""
        return self.masks is not None

    def _pinned(self) -> Self:
        super()._pinned()
        self.uses_processor_ = not is_plain(self._source(), self.revision_)
        return self

    def _revised_steps(self) -> list[Any]:
        return super()._revised_steps() + (["processor"] if self.uses_processor_ else [])

    def _warn_if_faulty(self, *, again: bool) -> None:
        if self.preprocessing_ == 1 and (again or self.revision_ not in WARNED_OF):
            warn_if_misread(self._source(), self.revision_)

    def _preparer(self, ids: Sequence[str]) -> Callable[[str, Any], _Item]:
        owners: dict[Path, str] = {}

        def prepare(bag_id: str, photograph: Any) -> _Item:
            item, size = self._measured(photograph)
            boxes = grid_boxes(*size, self.patches)
            if self.masks is not None:
                mask = find_mask(Path(self.masks), bag_id)
                if (owner := owners.setdefault(mask, bag_id)) != bag_id:
                    raise ValueError(
                        f"{owner} and {bag_id} would share the mask {mask}. Lay the masks out "
                        "like the photographs, in a folder outside theirs."
                    )
                return item._replace(mask=mask)
            if (boxes[:, :2] == boxes[:, 2:]).any():
                raise ValueError(
                    f"{bag_id} is too small to cut into {self.patches} patches. Lower `patches`, "
                    "or leave the picture out."
                )
            return item

        return prepare

    def _extract(self, items: list[_Item]) -> list[Extract]:
        boxes: list[NDArray[np.int64]] = []

        def cut() -> Iterator[NDArray[np.uint8]]:  # one photograph in memory at a time
            for item in items:
                image = self._open(item)
                boxes.append(self._boxes(image.size, item.mask))
                for box in boxes[-1].tolist():
                    yield np.asarray(image.crop(box).resize((self.image_size, self.image_size)))

        patches, batches = cut(), []
        load = VisionModel.with_processor if self.uses_processor_ else VisionModel.plain
        with self._network(load) as model:
            while batch := list(islice(patches, self.batch_size)):
                batches.append(model.embed(batch))
        features = np.split(
            np.concatenate(batches), np.cumsum([len(b) for b in boxes[:-1]], dtype=int)
        )
        return list(map(Extract, features, boxes))

    def _boxes(self, size: tuple[int, int], mask: Path | None) -> NDArray[np.int64]:
        boxes = region_boxes(mask, size) if mask else grid_boxes(*size, self.patches)
        return np.vstack([boxes, (0, 0, *size)]) if self.whole_picture else boxes

    def _summary(self) -> str:
        parts = "one patch for each mask region" if self.has_masks else f"{self.patches} patches"
        whole = " and the whole picture" if self.whole_picture else ""
        return f"{parts}{whole} at {self.image_size} px through {self._model_name()}"


@stored("SBNEncoder")
@parameterised
class SBNEncoder(_PhotographEncoder):
    """Describe each photograph by its coarse colour patterns, with no pretrained model.

    This is the "single blob with neighbours" of Maron and Ratan (1998). The photograph is shrunk to
    ``grid_size`` x ``grid_size`` pixels, and a cross of five 2 x 2 blobs slides over it. An
    instance is the centre blob's mean RGB (0 to 1), then how the blobs above, right, below and left
    differ from it: 15 features. ``bags.origins`` gives the box of the centre blob.

    Parameters
    ----------
    grid_size : int, default=8
        The side of the shrunken picture, which gives ``(grid_size - 5)²`` instances. Raise it to
        see smaller patterns.
    white_level : float, optional
        The pixel value that stands for white in pictures of over 8 bits, such as 4095 for a 12-bit
        camera. By default it is inferred from the brightest training pixel; set it if later
        pictures may be brighter.
    cache : bool, default=True
        Keep each input's features on disk, under ``$BAGWISE_CACHE``, so that a later run encodes
        only new inputs. Turn it off if the data must leave no trace there.
    """

    grid_size: int = 8
    white_level: float | None = None
    cache: bool = True

    _constraints = {"grid_size": _between(6, 256), "white_level": POSITIVE | NONE, "cache": BOOLEAN}
    _feature_settings = ("grid_size",)

    def _preparer(self, ids: Sequence[str]) -> Callable[[str, Any], _Item]:
        return lambda bag_id, photograph: self._measured(photograph)[0]

    def _extract(self, items: list[_Item]) -> list[Extract]:
        return [self._crosses(self._open(item)) for item in items]

    def _crosses(self, image: Any) -> Extract:
        side = self.grid_size
        area_mean = require_extra("PIL.Image", "encoders").Resampling.BOX
        small = np.asarray(image.resize((side, side), area_mean), np.float32) / 255
        blobs = (small[:-1, :-1] + small[:-1, 1:] + small[1:, :-1] + small[1:, 1:]) / 4
        centre = blobs[2:-2, 2:-2]
        around = [blobs[:-4, 2:-2], blobs[2:-2, 4:], blobs[4:, 2:-2], blobs[2:-2, :-4]]
        features = np.concatenate([centre, *(blob - centre for blob in around)], axis=2)
        top, left = np.mgrid[2 : side - 3, 2 : side - 3].reshape(2, -1)
        corners = np.column_stack([left, top, left + 2, top + 2])
        return Extract(features.reshape(-1, 15), corners * np.tile(image.size, 2) // side)

    def _summary(self) -> str:
        return f"blobs with neighbours (SBN) on a {self.grid_size} x {self.grid_size} grid"
