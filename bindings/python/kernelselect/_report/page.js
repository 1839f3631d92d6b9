// Numbers come before text. Empty cells come last in either direction.
function sortBy(heading) {
    const direction = heading.ariaSort === "ascending" ? -1 : 1;
    for (const other of heading.parentElement.cells)
        other.removeAttribute("aria-sort");
    heading.ariaSort = direction > 0 ? "ascending" : "descending";

    const kind = cell => "value" in cell.dataset ? 0 : cell.textContent ? 1 : 2;
    const byText = new Intl.Collator("en", {numeric: true}).compare;
    const compare = (a, b) => kind(a) - kind(b) || direction *
        (kind(a) === 0 ? a.dataset.value - b.dataset.value : byText(a.textContent, b.textContent));
    const body = heading.closest("table").tBodies[0];
    const cells = Array.from(body.rows, row => row.cells[heading.cellIndex]);
    body.replaceChildren(...cells.sort(compare).map(cell => cell.parentElement));
}

// Where the browser denies the clipboard, the line is left selected.
async function copy(button) {
    const line = button.previousElementSibling;
    getSelection().selectAllChildren(line);
    await navigator.clipboard.writeText(line.textContent);
    button.textContent = "Copied";
    setTimeout(() => button.textContent = "Copy", 1500);
}

document.addEventListener("click", ({target}) => {
    if (target.closest("th"))
        sortBy(target.closest("th"));
    else if (target.matches("button.copy"))
        copy(target);
    else if (target.matches("a[href^='#']"))
        document.querySelector(target.hash).open = true;
});
