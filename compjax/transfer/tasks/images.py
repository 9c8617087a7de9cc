"""The images that overlap and colored are made of."""

import logging

from compjax.datasets.images import image_sets, pictures
from compjax.datasets.images.idx import Images
from compjax.datasets.images.image_sets import ImageSet, hold_back
from compjax.datasets.named import mnist_files
from compjax.transfer.config import TransferConfig
from compjax.transfer.networks import MIN_SIDE

_log = logging.getLogger(__name__)


def load_images(config: TransferConfig, square: bool = False) -> ImageSet:
    """The images to train on and to score on, padded to a size that the networks take."""
    if config.images:
        found = image_sets.read_images(config.images, config.image_size)
        found = found._replace(levels=found.levels or pictures.OWN_LEVELS)
    else:
        found = mnist_files.mnist()
    cautions = [note for note in found.notes if note != image_sets.NO_TEST_SET]
    for caution in cautions:  # a result's notes are shown only once training is over
        _log.warning("%s", caution)
    if config.validation:
        cut = len(found.train.labels) * 5 // 6
        halves = found.train.take(slice(cut)), found.train.take(slice(cut, None))
        if config.images:  # which may be sorted by class
            halves = hold_back(found.train)
        checked = image_sets.check("The validation split", *halves, found.names)
        notes = (*cautions, "Scored on validation images, not on the test images.")
        found = checked._replace(levels=found.levels, notes=notes)
    height, width = (max(side, MIN_SIDE) for side in found.train.pixels.shape[1:3])
    if square:
        height = width = max(height, width)
    train, test = (Images(pictures.pad(x, height, width), labels) for x, labels in found[:2])
    return found._replace(train=train, test=test)
