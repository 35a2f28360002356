"""`report.html`: one self-contained page, made from a search's folder alone."""

from collections import Counter
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from pipeline.analysis import pictures, search_charts
from pipeline.analysis.search_view import SearchView, outcome
from pipeline.analysis.setting_charts import compare
from pipeline.record.folder import Folder
from pipeline.record.record import Record
from pipeline.record.summary import Summary
from pipeline.record.trial import Trial
from pipeline.wording import TRIAL_NAMES, duration, schedule
from vit.files import write_whole
from vit.params import AUGMENTATIONS, DROP_EFFECTS, Dropping, Params
from vit.stress_sets import REGIONS
from vit.tensor_files import read_arrays_if_whole

DROP_EXAMPLES = 3


def write_report(record: Record, trials: list[Trial], summary: Summary | None, file: Path) -> None:
    """With no `summary`, the page shows the search so far. What is missing is left out."""
    folder, plan, templates = record.folder, record.plan, _templates()
    search = SearchView(plan, trials, summary)
    exhibits, positions = "", []
    if model := search.model:
        exhibits = _exhibits(templates, record, model)
        grid = model.params.grid(plan.data.shape)
        positions = pictures.position_similarity(folder.model_of(model), grid)
    page = templates.get_template("report.html").render(
        search=search,
        plan=plan,
        summary=summary,
        folder_name=folder.path.name,
        tally=Counter(map(outcome, search.ranked)),
        curves=search_charts.learning_curves(search),
        progress=search_charts.progress(search),
        comparisons=[compare(search, rung) for rung in search.rungs if plan.space.varied],
        depths=search_charts.depth_charts(search),
        fronts=search_charts.pareto_fronts(search),
        stress=search_charts.stress_charts(search),
        patches=_patches(folder, search),
        exhibits=exhibits,
        positions=positions,
        plotly=(resources.files("plotly") / "package_data/plotly.min.js").read_text("utf-8"),
    )
    write_whole(file, page.encode(errors="replace"))  # file names need not be UTF-8


def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(
            [Path(__file__).with_name("templates"), str(resources.files("vit.tasks"))]
        ),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters |= {
        "duration": duration,
        "outcome": outcome,
        "png": pictures.png,
        "si": _si,
    }
    environment.globals |= {
        "schedule": schedule,
        "AUGMENTATIONS": AUGMENTATIONS,
        "DROP_EFFECTS": DROP_EFFECTS,
        "TRIAL_NAMES": TRIAL_NAMES,
        "FIELDS": Params.model_fields,
        "REGIONS": REGIONS,
    }
    return environment


def _exhibits(templates: jinja2.Environment, record: Record, model: Trial) -> str:
    """The task's own part of the page."""
    if not (evaluation := record.evaluation(model)):
        return ""
    task, data = record.plan.task, record.plan.data
    template = templates.get_template(f"{data.task}/exhibits.html")
    names = record.test_names(model)
    return Markup(template.render(task.exhibits(evaluation, data.classes), names=names))


def _patches(folder: Folder, search: SearchView) -> dict[str, Any]:
    """Dropping is shown as the verdict's pair or the best trials had it, or else at its default."""
    plan, images = search.plan, read_arrays_if_whole(folder.samples).get("images")
    if images is None:
        return {}
    tried = [trial.params for trial in (*search.arms.get("with dropping", ()), *search.ranked)]
    usual = search.params.replace(**Dropping(drop_type="remove").model_dump())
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


def _si(number: float) -> str:
    """Such as `1.25 M`."""
    power = min((len(f"{float(f'{number:.3g}'):.0f}") - 1) // 3, 6)
    return f"{number / 1000**power:.3g} {' kMGTPE'[power]}".rstrip()
