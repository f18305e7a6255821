"""Figures as Markdown. A ratio is the peer's cost over cuferry's, so above 1 cuferry wins."""

from benchmarks.figures import Figure


def markdown(figures: list[Figure]) -> str:
    """A table for each piece of work that was timed at several sizes, and one for the rest."""
    sized: dict[str, list[Figure]] = {}
    for figure in figures:
        if figure.rows:
            sized.setdefault(figure.name, []).append(figure)
    parts = [f"### {name}\n\n{by_size(alike)}" for name, alike in sized.items()]
    if rest := [figure for figure in figures if not figure.rows]:
        lines = [[f.name, amount(f.ours, f.unit), f.peer, beside(f)] for f in rest]
        parts.insert(0, table(["Work", "cuferry", "Peer", "Its cost (over cuferry's)"], lines))
    return "\n\n".join(parts)


def by_size(figures: list[Figure]) -> str:
    peers = list(dict.fromkeys(figure.peer for figure in figures if figure.peer))
    cells = {(figure.rows, figure.peer): beside(figure) for figure in figures}
    ours = {figure.rows: amount(figure.ours, figure.unit) for figure in figures}
    lines = [[f"{n:,}", ours[n], *(cells.get((n, peer), "") for peer in peers)] for n in ours]
    return table(["Rows", "cuferry", *peers], lines)


def table(header: list[str], lines: list[list[str]]) -> str:
    first, *rest = (f"| {' | '.join(cells)} |" for cells in [header, *lines])
    return "\n".join([first, "|---" * len(header) + "|", *rest])


def beside(figure: Figure) -> str:
    if figure.theirs is None:
        return ""
    return f"{amount(figure.theirs, figure.unit)} ({figure.ratio:.2f}x)"


def amount(value: float, unit: str) -> str:
    if unit == "bytes":
        return f"{value / 1e6:.1f} MB"
    number, name = (value * 1e6, "µs") if value < 1e-3 else (value * 1e3, "ms")
    return f"{number:.{2 if number < 10 else 1 if number < 100 else 0}f} {name}"
