"""The peer of `benchmarks.autogluon`. It runs in an environment that has only AutoGluon.

python autogluon_peer.py SEARCH DATA SECONDS OUT
"""

import json
import sys
import time
from pathlib import Path

if __name__ == "__main__":
    start = time.perf_counter()
    import pandas
    from autogluon.multimodal import MultiModalPredictor

    search, data, seconds, out = sys.argv[1:]

    def read(name: str) -> pandas.DataFrame:
        table = pandas.read_csv(Path(search, name), dtype=str, keep_default_na=False)
        return table.assign(path=[str(Path(data, path)) for path in table.path])

    splits = {name: rows[["path", "label"]] for name, rows in read("images.csv").groupby("split")}
    tested = read("predictions.csv")
    predictor = MultiModalPredictor(
        label="label", eval_metric="accuracy", presets="medium_quality", path=f"{out}/model"
    )
    predictor.fit(splits["train"], tuning_data=splits["val"], time_limit=round(float(seconds)))
    errors = (predictor.predict(tested[["path"]]) != tested.label).mean()
    Path(out, "peer.json").write_text(json.dumps([errors, time.perf_counter() - start]))
