"""`report.html`: one self-contained page, made from a search's folder alone."""

from collections import Counter
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2

from pipeline.analysis import mistakes, pictures, search_charts
from pipeline.analysis.figures import METRICS
from pipeline.analysis.setting_charts import compare
from pipeline.analysis.standings import Standings, outcome
from pipeline.record.folder import Folder
from pipeline.record.plan import Plan
from pipeline.record.summary import Summary
from pipeline.record.trial import Trial
from pipeline.wording import clock, format_score, schedule
from vit.files import write_whole
from vit.params import DROP_EFFECTS, Dropping, Params
from vit.stress_sets import REGIONS
from vit.training.job import EXAM_FILE

DROP_EXAMPLES, DENOISE_EXAMPLES = 3, 8


def write_report(folder: Folder, plan: Plan, trials: list[Trial], summary: Summary | None) -> None:
    """With no `summary`, the page shows the search so far."""
    search = Standings(plan, trials, summary)
    page = _template().render(
        search=search,
        plan=plan,
        summary=summary,
        folder_name=folder.path.name,
        tally=Counter(map(outcome, search.ranked)),
        curves=search_charts.learning_curves(search),
        progress=search_charts.progress(search),
        comparisons=[compare(search, rung) for rung in search.rungs if plan.space.varied],
        fronts=search_charts.pareto_fronts(search),
        stress=search_charts.stress_charts(search),
        patches=_patches(folder, search),
        result=_result(folder, plan, search.model) if search.model else {},
        plotly=(resources.files("plotly") / "package_data/plotly.min.js").read_text("utf-8"),
    )
    write_whole(folder.report, page.encode(errors="replace"))  # file names need not be UTF-8


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters |= {"clock": clock, "outcome": outcome, "si": _si}
    environment.globals |= {
        "format_score": format_score,
        "schedule": schedule,
        "DROP_EFFECTS": DROP_EFFECTS,
        "FIELDS": Params.model_fields,
        "METRICS": METRICS,
        "REGIONS": REGIONS,
    }
    return environment.get_template("report.html")


def _patches(folder: Folder, search: Standings) -> dict[str, Any]:
    """Dropping is shown as the verdict's pair or the best trials had it, or else at its default."""
    plan, images = search.plan, pictures.read_arrays(folder.samples).get("images")
    if images is None:
        return {}
    tried = [trial.params for trial in (*search.arms.get("with dropping", ()), *search.ranked)]
    usual = search.params.model_copy(update=Dropping(drop_type="remove").model_dump())
    params = next((each for each in tried if each.drop_type != "none"), usual)
    sizes = sorted(plan.space.values_of("patch_size"), reverse=True) or [params.patch_size]
    shape, (height, width, _) = plan.data.shape, plan.data.shape
    return {
        "images": [pictures.png(image) for image in images[:DROP_EXAMPLES]],
        "mean": pictures.mean_colour(images),
        "sizes": {size: pictures.Grid(height // size, width // size) for size in sizes},
        "draws": [pictures.dropped_grid(params, shape, seed) for seed in range(DROP_EXAMPLES)],
        "params": params,
    }


def _result(folder: Folder, plan: Plan, model: Trial) -> dict[str, Any]:
    exam, classes = pictures.read_arrays(folder.of(model) / EXAM_FILE), plan.data.classes
    grid = model.params.grid(plan.data.shape)
    result: dict[str, Any] = {
        "positions": pictures.position_similarity(folder.model_of(model), grid)
    }
    if exam and classes:
        result["confusion"] = mistakes.confusion(exam, classes)
        result["mistakes"] = mistakes.worst_mistakes(exam, classes)
    elif exam:
        result["denoised"] = {
            kind: [pictures.png(image) for image in exam[kind][:DENOISE_EXAMPLES]]
            for kind in ("noisy", "cleaned", "clean")
        }
    return result


def _si(number: float) -> str:
    """Such as `1.25 M`."""
    power = min((len(f"{float(f'{number:.3g}'):.0f}") - 1) // 3, 6)
    return f"{number / 1000**power:.3g} {' kMGTPE'[power]}".rstrip()
