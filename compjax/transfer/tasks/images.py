"""Loading the images from which the tasks `overlap`, `occluded` and `colored` are composed."""

import logging

from compjax.datasets.images import image_sets, pictures
from compjax.datasets.images.idx import Images
from compjax.datasets.images.image_sets import ImageSet, hold_back
from compjax.datasets.named import mnist_files
from compjax.transfer.config import TransferConfig
from compjax.transfer.networks import MIN_SIDE

_log = logging.getLogger(__name__)


def load_images(config: TransferConfig, square: bool = False) -> ImageSet:
    """Returns the images to train on and to score on, padded to a size that the networks accept."""
    if config.images:
        images = image_sets.read_images(config.images, config.image_size)
        images = images._replace(levels=images.levels or pictures.PER_PICTURE_LEVELS)
    else:
        images = mnist_files.mnist()
    cautions = [note for note in images.notes if note != image_sets.NO_TEST_SET]
    # The result repeats these notes, but the user should see them before training starts.
    for caution in cautions:
        _log.warning("%s", caution)
    if config.validation:
        if config.images:  # These may be sorted by class, so each class gives up a sixth.
            halves = hold_back(images.train)
        else:
            cut = len(images.train.labels) * 5 // 6
            halves = images.train.take(slice(cut)), images.train.take(slice(cut, None))
        checked = image_sets.check("The validation split", *halves, images.names)
        notes = (*cautions, "This run is scored on validation images, not on the test images.")
        images = checked._replace(levels=images.levels, notes=notes)
    height, width = (max(side, MIN_SIDE) for side in images.train.pixels.shape[1:3])
    if square:
        height = width = max(height, width)
    train, test = (Images(pictures.pad(x, height, width), labels) for x, labels in images[:2])
    return images._replace(train=train, test=test)
