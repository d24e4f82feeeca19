"""Steps for images, with torchvision's names, arguments and distributions.

They apply to encoded images and to uint8 (height, width, channels) arrays, and run fused: a crop, a resize, a border,
flips, `ToTensor` and `Normalize` are one pass from the file's bytes into the batch. Masks, boxes and keypoints follow
the geometry, and all other steps leave them alone.
"""

from ._batches import CutMix, MixUp
from ._choices import RandAugment, RandomApply, RandomChoice, TrivialAugmentWide
from ._detection import (
    Letterbox,
    RandomIoUCrop,
    RandomResize,
    RandomShortestSize,
    RandomZoomOut,
    SanitizeBoundingBoxes,
    ScaleJitter,
)
from ._geometry import (
    CenterCrop,
    Pad,
    RandomAffine,
    RandomCrop,
    RandomHorizontalFlip,
    RandomResizedCrop,
    RandomRotation,
    RandomVerticalFlip,
    Resize,
)
from ._values import (
    ColorJitter,
    GaussianBlur,
    Grayscale,
    Normalize,
    RandomErasing,
    RandomGrayscale,
    RandomPhotometricDistort,
    RandomSolarize,
    ToTensor,
)

__all__ = [
    "CenterCrop",
    "ColorJitter",
    "CutMix",
    "GaussianBlur",
    "Grayscale",
    "Letterbox",
    "MixUp",
    "Normalize",
    "Pad",
    "RandAugment",
    "RandomAffine",
    "RandomApply",
    "RandomChoice",
    "RandomCrop",
    "RandomErasing",
    "RandomGrayscale",
    "RandomHorizontalFlip",
    "RandomIoUCrop",
    "RandomPhotometricDistort",
    "RandomResize",
    "RandomResizedCrop",
    "RandomRotation",
    "RandomShortestSize",
    "RandomSolarize",
    "RandomVerticalFlip",
    "RandomZoomOut",
    "Resize",
    "SanitizeBoundingBoxes",
    "ScaleJitter",
    "ToTensor",
    "TrivialAugmentWide",
]

# Pickles name a step by its module.
for _name in __all__:
    globals()[_name].__module__ = __name__
