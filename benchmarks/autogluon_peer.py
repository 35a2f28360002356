"""The peer of `benchmarks.autogluon`. It runs in an environment that has only AutoGluon.

python autogluon_peer.py IMAGES.csv DATA SECONDS OUT
"""

import json
import sys
import time
from pathlib import Path

if __name__ == "__main__":
    start = time.perf_counter()
    import pandas
    from autogluon.multimodal import MultiModalPredictor

    images, data, seconds, out = sys.argv[1:]
    table = pandas.read_csv(images, dtype=str, keep_default_na=False)
    table["path"] = [str(Path(data, name)) for name in table.path]
    splits = {name: rows[["path", "label"]] for name, rows in table.groupby("split")}
    predictor = MultiModalPredictor(label="label", presets="medium_quality", path=f"{out}/model")
    predictor.fit(splits["train"], tuning_data=splits["val"], time_limit=round(float(seconds)))
    predicted = predictor.predict(splits["test"][["path"]])
    answers = dict(zip(splits["test"].path, predicted, strict=True))
    Path(out, "peer.json").write_text(json.dumps([answers, time.perf_counter() - start]))
