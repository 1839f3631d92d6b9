"""The figures, as Vega-Lite specifications. Users' names are only ever data, never field names."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import geometric_mean, quantiles

from .._enums import BOTTLENECKS
from .reading import Section
from .tuning import Json, spelled

WIDTH = 640
MOST_STEPS = 60  # of a curve
MOST_POINTS = 1500  # of one problem in the explorer
STYLE = {
    "background": "white",
    "font": "sans-serif",
    "view": {"stroke": None},
    "axis": {"labelLimit": 340, "gridColor": "#eee", "titleFontWeight": "normal"},
    "legend": {"orient": "top", "title": None, "labelFontSize": 12, "symbolOpacity": 1},
    "header": {"labelFontSize": 12, "title": None},
}


@dataclass
class Figure:
    name: str
    title: str
    caption: str
    spec: Json


def _number(name: str, title: str | None, **scale: object) -> Json:
    return {
        "field": name,
        "type": "quantitative",
        "title": title,
        "scale": {"zero": False, **scale},
    }


def _label(name: str) -> Json:
    """In the order of the data."""
    return {"field": name, "type": "nominal", "title": None, "sort": None}


def _tooltip(*names: str) -> list[Json]:
    return [{"field": name} for name in names]


def _menu(name: str, labels: Sequence[str], first: int = 0) -> Json:
    """Chooses an index into `labels`."""
    control = {"input": "select", "options": list(range(len(labels))), "labels": list(labels)}
    shown = {"bind": control | {"name": f"{name.capitalize()} "}} if len(labels) > 1 else {}
    return {"name": name, "value": first} | shown


def _by_strategy(section: Section) -> Json:
    if section.is_run:
        labels = [strategy["label"] for strategy in section.setting["strategies"]]
    else:
        labels = list(dict.fromkeys(search.strategy for search in section.searches))
    return _label("strategy") | {"scale": {"domain": labels}}


def _steps(longest: int) -> list[int]:
    if longest <= MOST_STEPS:
        return list(range(1, longest + 1))
    return sorted({round(longest ** (i / MOST_STEPS)) for i in range(MOST_STEPS + 1)})


def _curves(section: Section) -> dict[str, list[list[float]]]:
    """By strategy: for each search, the fraction of the best speed that each trial left it at."""
    best = section.best_us()
    curves = defaultdict(list)
    for search in section.searches:
        reached = [0.0]
        for time in search.times:
            reached.append(max(reached[-1], best[search.problem] / time if time else 0))
        curves[search.strategy].append(reached)
    return curves


def best_so_far(section: Section) -> Iterator[Figure]:
    curves = _curves(section)
    longest = max((len(curve) - 1 for each in curves.values() for curve in each), default=0)
    rows = []
    for strategy, each in curves.items():
        last = max(map(len, each)) - 1
        for step in sorted({min(step, last) for step in _steps(longest)}):
            reached = [curve[min(step, len(curve) - 1)] for curve in each]
            cuts = quantiles(reached, method="inclusive") if len(reached) > 1 else reached * 3
            low, median, high = (round(cut, 4) for cut in cuts)
            rows.append(
                {
                    "strategy": strategy,
                    "benchmarks": step,
                    "low": low,
                    "median": median,
                    "high": high,
                }
            )
    if not rows or not section.trials:
        return
    x = _number("benchmarks", "benchmarks", type="log" if longest > MOST_STEPS else "linear")
    band = {"y": _number("low", "fraction of the best speed"), "y2": {"field": "high"}}
    line = {"y": _number("median", "fraction of the best speed"), "tooltip": _tooltip(*rows[0])}
    yield Figure(
        "best-so-far",
        "Progress of the search",
        "The median over problems and seeds, in a band from the lower to the upper quartile. "
        * any(len(each) > 1 for each in curves.values())
        + "1 is the optimum where that is known, and else the best time seen."
        + " It shows the largest budget." * (len(section.setting.get("budgets", ())) > 1),
        {
            "width": WIDTH,
            "data": {"values": rows},
            "encoding": {"x": x | {"axis": {"tickMinStep": 1}}, "color": _by_strategy(section)},
            "layer": [
                {"mark": {"type": "area", "opacity": 0.15}, "encoding": band},
                {"mark": {"type": "line", "point": {"size": 14}}, "encoding": line},
            ],
        },
    )


def budget_curve(section: Section, summary: list[Json]) -> Iterator[Figure]:
    totals = [row for row in summary if row["class"] == "all"]
    if len({row["budget"] for row in totals}) < 2:
        return
    score, title = "loss_percent", "loss against the optimum, %"
    if any(row[score] is None for row in totals):
        score, title = "vs_default", "speed-up over the default"
    shown = "budget", "set", "strategy", score
    yield Figure(
        "budget-curve",
        "The choice, by budget",
        "Geometric means over problems and seeds. A budget of 12+3p is 12 benchmarks and 3 "
        "profiles per calibration problem.",
        {
            "width": WIDTH // len({row["set"] for row in totals}),
            "data": {"values": [{key: row[key] for key in shown} for row in totals]},
            "mark": {"type": "line", "point": True},
            "encoding": {
                "column": _label("set"),
                "x": _label("budget") | {"title": "budget", "axis": {"labelAngle": 0}},
                "y": _number(score, title, type="sqrt" if score == "loss_percent" else "linear"),
                "color": _by_strategy(section),
                "tooltip": _tooltip(*shown),
            },
        },
    )


def speed_ups(section: Section) -> Iterator[Figure]:
    has_default = any(choice.default_us for choice in section.choices)
    best = section.best_us()
    budgets = list(dict.fromkeys(choice.budget for choice in section.choices))
    ratios = defaultdict(list)
    for choice in section.choices:
        reference = choice.default_us if has_default else best[choice.problem]
        problem = choice.problem + " (held out)" * choice.held_out
        if reference:
            ratios[choice.budget, problem, choice.strategy].append(reference / choice.time_us)
    rows = [
        {"index": budgets.index(budget), "problem": problem, "strategy": strategy}
        | {"low": min(each), "speed": round(geometric_mean(each), 4), "high": max(each)}
        for (budget, problem, strategy), each in ratios.items()
    ]
    if len(section.choices) < 2 or not rows:  # a single run's gain is at the top of the page
        return
    title = "speed-up over the default" if has_default else "fraction of the best speed"
    color = _by_strategy(section)
    place = {"y": _label("problem"), "yOffset": _label("strategy"), "color": color}
    span = {"x": _number("low", title), "x2": {"field": "high"}}
    dot = {"x": _number("speed", title), "tooltip": _tooltip("problem", "strategy", "speed")}
    yield Figure(
        "speed-up",
        "Speed-up per problem",
        "The geometric mean over seeds, on a line from the worst seed to the best.",
        {
            "width": WIDTH,
            "height": {"step": 8 + 7 * len(color["scale"]["domain"]), "for": "position"},
            "params": [_menu("budget", budgets, len(budgets) - 1)],
            "data": {"values": rows},
            "transform": [{"filter": "datum.index == budget"}],
            "layer": [
                {"mark": {"type": "rule", "color": "#888"}, "encoding": {"x": {"datum": 1}}},
                {"mark": "rule", "encoding": place | span},
                {"mark": {"type": "circle", "size": 50, "opacity": 1}, "encoding": place | dot},
            ],
        },
    )


def _sample(trials: list[Json]) -> list[Json]:
    """Evenly by rank, from the fastest on."""
    return sorted(trials, key=lambda trial: trial["time_us"])[:: -(-len(trials) // MOST_POINTS)]


def explorer(section: Section) -> Iterator[Figure]:
    configs = [trial["config"] for each in section.trials.values() for trial in each.values()]
    values = defaultdict(set)
    for config in configs:
        for name, value in config.items():
            values[name].add(value)
    names = [name for name in values if len(values[name]) > 1]
    if not names:
        return
    rows = [
        {"index": index, "config": spelled(trial["config"]), "time_us": round(trial["time_us"], 3)}
        | {"value": [trial["config"].get(name) for name in names]}
        for index, each in enumerate(section.trials.values())
        for trial in _sample(list(each.values()))
    ]
    brush = {"name": "brush", "select": {"type": "interval", "encodings": ["y"]}}
    shade = {"condition": {"param": "brush", "value": "#4c78a8"}, "value": "#ddd"}
    yield Figure(
        "explorer",
        "Parameters against time",
        f"A dot for each configuration that worked, or for an even sample of {MOST_POINTS}. Drag "
        "over a range of times to pick those configurations out; point at a dot to read it.",
        {
            "params": [_menu("problem", list(section.trials)), {"name": "names", "value": names}],
            "data": {"values": rows},
            "transform": [
                {"filter": "datum.index == problem"},
                {"calculate": "names", "as": "parameter"},
                {"flatten": ["parameter", "value"]},
            ],
            "facet": {"field": "parameter", "type": "nominal"},
            "columns": 5,
            "resolve": {"scale": {"x": "independent"}},
            "spec": {
                "width": 170,
                "height": 170,
                "params": [brush],
                "mark": {"type": "circle", "opacity": 0.5},
                "encoding": {
                    "x": {"field": "value", "type": "ordinal", "title": None}
                    | {"axis": {"labelAngle": 0, "labelOverlap": True}},
                    "y": _number("time_us", "time, µs", type="log", nice=False, padding=6),
                    "color": shade,
                    "tooltip": _tooltip("config", "time_us"),
                },
            },
        },
    )


def bottlenecks(section: Section) -> Iterator[Figure]:
    counts = Counter(
        (problem, trial["bottleneck"])
        for problem, each in section.trials.items()
        for trial in each.values()
        if trial.get("bottleneck", "unknown") != "unknown"
    )
    rows = [
        {"problem": problem, "bottleneck": kind, "count": n}
        for (problem, kind), n in counts.items()
    ]
    if not rows:
        return
    count = _number("count", "configurations", zero=True) | {"axis": {"tickMinStep": 1}}
    yield Figure(
        "bottlenecks",
        "Bottlenecks",
        "What limited the configurations that were profiled.",
        {
            "width": WIDTH,
            "data": {"values": rows},
            "mark": "bar",
            "encoding": {
                "y": _label("problem"),
                "x": count,
                "color": _label("bottleneck") | {"scale": {"domain": BOTTLENECKS[1:]}},
                "tooltip": _tooltip(*rows[0]),
            },
        },
    )


def draw(section: Section, summary: list[Json]) -> list[Figure]:
    figures = [*best_so_far(section), *budget_curve(section, summary), *speed_ups(section)]
    figures += [*explorer(section), *bottlenecks(section)]
    for figure in figures:
        figure.spec["config"] = STYLE
    return figures
