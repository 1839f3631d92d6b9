"""Lays the figures and the library's tables out as a page that needs no network."""

import json
from collections.abc import Iterator, Sequence
from importlib.resources import files
from pathlib import Path

import vl_convert

from .._abi import encode
from .._errors import NotFoundError, UnsupportedError
from .._library import lib
from .._study import compare_runs, summarize_run
from .figures import Figure, draw
from .findings import findings
from .markup import Html, join, table, tag
from .reading import Section
from .tuning import Json, spelled

DRAW_FIGURES = """
for (const spec of document.querySelectorAll("script[type='application/json']"))
    vegaEmbed(spec.previousElementSibling, JSON.parse(spec.textContent),
              {mode: "vega-lite", renderer: "svg", actions: false, defaultStyle: false})
        .catch(error => spec.previousElementSibling.textContent = `Cannot draw this: ${error}`);
"""
HEAD = """<!doctype html><html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>kernelselect report</title>"""


def _table(title: str, rows: Sequence[Json]) -> Iterator[Html]:
    if rows:
        yield tag("h3", title)
        yield table(title, [(key.replace("_", " "), [row[key] for row in rows]) for key in rows[0]])


def _figure(figure: Figure) -> Html:
    spec = Html(json.dumps(figure.spec, separators=(",", ":")).replace("<", "\\u003c"))
    parts = tag("h3", figure.title), tag("p", figure.caption), tag("div", class_="figure")
    return join([*parts, tag("script", spec, type="application/json")])


def _heading(section: Section) -> Iterator[Html]:
    setting = section.setting
    family, gpu, method = (setting[key]["name"] for key in ("family", "gpu", "method"))
    subject = f"{family} on {gpu}"
    if section.is_run:
        name = setting.get("name")
        yield tag("h2", f"{name} ({section.path})" if name else section.path)
        sentences = [setting.get("description"), f"{subject}, timed by {method}."]
    else:
        # Other tools' files need not name either.
        is_named = not section.is_foreign or "unknown" not in (family, gpu)
        yield tag("h2", subject if is_named else section.path)
        sentences = [section.path and f"From {section.path}, timed by {method}."]
    if setting["method"].get("replayed"):
        sentences.append("Replayed from a recording.")
    if not section.finished:
        sentences.append("Not finished: this is what there is so far.")
    yield tag("p", " ".join(filter(None, sentences)))


def _fastest_profiled(section: Section) -> Iterator[Json]:
    for problem, trials in section.trials.items():
        profiled = [trial for trial in trials.values() if "bottleneck" in trial]
        if profiled:
            best = min(profiled, key=lambda trial: trial["time_us"])
            yield {
                "problem": problem.replace(",", ", "),
                "config": spelled(best["config"]).replace(",", ", "),
            } | {key: best.get(key) for key in ("time_us", "bottleneck", "evidence")}


def _section(
    section: Section, number: int, summary: list[Json], figures: list[Figure]
) -> Iterator[Html]:
    yield from _heading(section)
    if not section.is_run:
        yield from findings(section, f"problem-{number}")
        yield from map(_figure, figures)
        return
    yield from map(_figure, figures)
    yield from _table("The fastest that was profiled", list(_fastest_profiled(section)))
    if not any(figure.name == "bottlenecks" for figure in figures):
        yield join([tag("h3", "Bottlenecks"), tag("p", "No profile names one.")])
    scores = [{key: row[key] for key in row if ":" not in key} for row in summary]
    yield from _table("Summary", scores)


def _comparison(runs: Sequence[Path]) -> Iterator[Html]:
    yield tag("h2", "Comparison")
    try:
        yield from _table("Worst regression first", json.loads(compare_runs(runs, "json")))
    except (UnsupportedError, NotFoundError) as refusal:
        yield tag("p", refusal)


def _save(path: Path, text: str) -> None:
    data = text.encode(errors="replace")
    lib.ks_write_file(encode(path), data, len(data))


def _asset(name: str) -> Html:
    return Html(files(__package__).joinpath(name).read_text(encoding="utf-8"))


def write(sections: Sequence[Section], out: Path, svg_folder: Path | None) -> None:
    body = [tag("h1", "kernelselect report")]
    runs = [each.path for each in sections if each.path and each.is_run and each.finished]
    if len(runs) > 1:
        body += _comparison(runs)
    for number, section in enumerate(sections, 1):
        path = section.path
        summary = json.loads(summarize_run(path, "json")) if path and path in runs else []
        figures = draw(section, summary)
        body += _section(section, number, summary, figures)
        if svg_folder:
            svg_folder.mkdir(parents=True, exist_ok=True)
            for figure in figures:
                svg = vl_convert.vegalite_to_svg(figure.spec)
                _save(svg_folder / f"{number}-{figure.name}.svg", svg)

    scripts = _asset("page.js"), Html(vl_convert.javascript_bundle(DRAW_FIGURES))
    page = [HEAD, tag("style", _asset("page.css")), *body, *(tag("script", s) for s in scripts)]
    _save(out, "\n".join([*page, "</html>\n"]))
