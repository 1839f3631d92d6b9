"""Builds HTML. Whatever is not `Html` already is escaped, so users' text stays text."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape


class Html(str):
    pass


def join(parts: Iterable[object]) -> Html:
    return Html("".join(part if isinstance(part, Html) else escape(str(part)) for part in parts))


def tag(name: str, /, *children: object, **attributes: object) -> Html:
    """`class_` stands for class, and `aria_label` for aria-label. None leaves an attribute out."""
    written = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{escape(str(value))}"'
        for key, value in attributes.items()
        if value is not None
    )
    return Html(f"<{name}{written}>{join(children)}</{name}>")


def figures(value: float) -> str:
    """Four significant figures, or all of a whole part that has more."""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


@dataclass(frozen=True)
class Number:
    """A cell that shows `content` and sorts by `value`."""

    value: float
    content: object


def _cell(value: object) -> Html:
    if isinstance(value, int | float):
        value = Number(value, figures(value))
    if isinstance(value, Number):
        return tag("td", value.content, class_="number", data_value=value.value)
    return tag("td", "" if value is None else value)


def table(label: str, columns: Sequence[tuple[str, Sequence[object]]]) -> Html:
    """A sortable table of (heading, cells). Columns that are empty throughout are left out."""
    shown = [each for each in columns if any(cell not in (None, "") for cell in each[1])]
    headings = []
    for heading, cells in shown:
        kind = "number" if any(isinstance(cell, int | float | Number) for cell in cells) else None
        headings.append(tag("th", tag("button", heading), scope="col", class_=kind))
    rows = zip(*(cells for _, cells in shown), strict=True)
    body = tag("tbody", *(tag("tr", *map(_cell, row)) for row in rows))
    whole = tag("table", tag("thead", tag("tr", *headings)), body)
    return tag("div", whole, class_="scroll", role="region", aria_label=label, tabindex=0)
