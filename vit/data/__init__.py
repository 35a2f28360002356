"""Every source of labelled images becomes one `Dataset`. Nothing here imports torch."""

from vit.data.dataset import Dataset
from vit.data.loading import load

__all__ = ["Dataset", "load"]
