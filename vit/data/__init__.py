"""Every source of images becomes one `Dataset`. Nothing here imports torch."""

from vit.data.dataset import Dataset
from vit.data.decode import UnreadableImage
from vit.data.files import image_files
from vit.data.loading import load
from vit.data.parallel import decode_files

__all__ = ["Dataset", "UnreadableImage", "decode_files", "image_files", "load"]
