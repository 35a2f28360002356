"""Images a second with the data streamed from the host, beside the data on the GPU.

python -m benchmarks.streaming
"""

from benchmarks.bare_engine import noise_images, steady_speed
from benchmarks.reporting import print_table
from vit.device_data import DeviceData
from vit.params import Params
from vit.training.backend import Backend
from vit.training.job import Job

if __name__ == "__main__":
    backend, rows = Backend.best(gpu=True), []
    if not backend.is_gpu:
        raise SystemExit("This compares speeds on a GPU, and there is none.")
    for side, patch, batch, count in ((32, 4, 512, 45_000), (224, 28, 256, 4_100)):
        params = Params(dim=256, patch_size=patch, batch_size=batch)
        job, images = (
            Job(params=params, epochs=10_000, task="classify", refit=True),
            noise_images(side, count),
        )
        on_gpu, streamed = (
            steady_speed(job, DeviceData(images, backend.device, resident), backend, 4, seconds=1.5)
            for resident in (True, False)
        )
        speeds = [f"{speed / 1000:.1f}" for speed in (on_gpu, streamed)]
        rows.append([f"{side} px, patch {patch}", *speeds, f"{streamed / on_gpu:.0%}"])
    print_table(["images", "on the GPU, thousands", "streamed", "share"], rows)
