"""A setting for the whole process, so only commands and workers apply it."""

import ctypes
import platform


def keep_freed_memory() -> None:
    """glibc gives large tensors back to the system, and each batch then faults them in again."""
    if platform.libc_ver()[0] == "glibc":
        mallopt, trim_threshold, mmap_max = ctypes.CDLL(None).mallopt, -1, -4
        mallopt(trim_threshold, 2**31 - 1)
        mallopt(mmap_max, 0)
