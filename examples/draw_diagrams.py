"""Draw the manual's diagrams as SVG files in docs/images. They are sketches, and show no data."""

from collections.abc import Iterator
from html import escape
from pathlib import Path

IMAGES = Path(__file__).parent.parent / "docs" / "images"
WIDTH = 760
INK, FAINT, GREY = "#1f2933", "#52606d", "#c3cad2"
BLUE, ORANGE, PURPLE = "#0072b2", "#d55e00", "#9b4a97"
# Each class has a shape as well as a colour, for readers who cannot tell colours apart.
SHAPES = {
    "a": ("M-7 -7h14v14h-14z", BLUE),
    "b": ("M0 -9L9 7H-9z", ORANGE),
    "n": ("M0 -10L9 0L0 10L-9 0z", PURPLE),
    ".": ("M-6 0a6 6 0 1 0 12 0a6 6 0 1 0 -12 0", GREY),
}
PLACES_IN_BAG = [(20, 19), (47, 16), (72, 23), (17, 48), (43, 43), (69, 51)]


def text(x: float, y: float, lines: str, colour: str = INK, *, bold: bool = False) -> str:
    """Lines of text, centred on x."""
    style = f'fill="{colour}"' + (' font-weight="bold"' if bold else "")
    return "".join(
        f'<text x="{x}" y="{y + 18 * row}" {style}>{escape(line)}</text>'
        for row, line in enumerate(lines.splitlines())
    )


def mark(x: float, y: float, kind: str, scale: float = 1) -> str:
    """One of SHAPES."""
    path, colour = SHAPES[kind]
    return f'<path transform="translate({x} {y}) scale({scale})" d="{path}" fill="{colour}"/>'


def frame(x: float, y: float, width: float, height: float, colour: str = FAINT) -> str:
    """A rounded box."""
    place = f'x="{x}" y="{y}" width="{width}" height="{height}"'
    return f'<rect {place} rx="12" fill="#f7f9fb" stroke="{colour}" stroke-width="1.5"/>'


def bag(x: float, y: float, kinds: str, label: str = "", colour: str = FAINT) -> str:
    """A bag of 90 by 68, with a letter of SHAPES for each instance and its label below."""
    places = zip(PLACES_IN_BAG, kinds, strict=True)
    marks = "".join(mark(x + dx, y + dy, kind) for (dx, dy), kind in places)
    return frame(x, y, 90, 68, colour) + marks + text(x + 45, y + 87, label, colour, bold=True)


def step(x: float, y: float, width: float, title: str, detail: str) -> str:
    """A box with a heading and a few lines."""
    middle = x + width / 2
    box = frame(x, y, width, 34 + 18 * len(detail.splitlines()))
    return box + text(middle, y + 22, title, bold=True) + text(middle, y + 40, detail, FAINT)


def line(path: str, colour: str = FAINT, *, arrow: bool = False, dashed: bool = False) -> str:
    """A line along an SVG path."""
    style = ' marker-end="url(#tip)"' * arrow + ' stroke-dasharray="6 5"' * dashed
    return f'<path d="{path}" fill="none" stroke="{colour}" stroke-width="1.5"{style}/>'


def bags() -> Iterator[str]:
    """Labelled bags teach a model, which names each new bag and points to its key instances."""
    yield text(180, 26, "You have one label for each bag", bold=True)
    yield text(590, 26, "bagwise answers, and shows why", bold=True)
    labels = [("diatom", BLUE), ("ciliate", ORANGE), ("diatom", BLUE)]
    for column, (label, colour) in enumerate(labels):
        yield bag(25 + 110 * column, 44, "......", label, colour)
    yield line("M355 78H410", arrow=True)
    yield bag(430, 44, ".a..a.", "diatom", BLUE)
    yield bag(540, 44, "...b..", "ciliate", ORANGE)
    yield bag(650, 44, "n....n", "novel", PURPLE)
    yield text(180, 160, "A box is a bag, and a dot is an instance.", FAINT)
    yield text(180, 178, "Nobody says which instances matter.", FAINT)
    yield text(585, 160, "The coloured key instances decided the answer.", FAINT)
    yield text(585, 178, "A novel bag fits no class seen in training.", FAINT)


def open_set() -> Iterator[str]:
    """Bags near a known class take its name, and a bag beyond the threshold is novel."""
    scatter = [(-52, -8), (-24, -34), (-20, 24), (4, -6), (22, 36), (30, -32), (54, 6)]
    for x, kind, name in [(130, "a", "class A"), (370, "b", "class B")]:
        colour = SHAPES[kind][1]
        yield line(f"M{x - 100} 115a100 72 0 1 0 200 0a100 72 0 1 0 -200 0", colour, dashed=True)
        yield from (mark(x + dx, 115 + dy, kind) for dx, dy in scatter)
        yield text(x, 30, f"Bags of {name}", colour, bold=True)
    yield mark(640, 100, "n", 1.3) + text(640, 72, "Novel", PURPLE, bold=True)
    yield line("M622 102L476 112", dashed=True) + text(640, 136, "far from every\nknown class")
    yield mark(228, 178, "a") + text(250, 208, "a false alarm", FAINT)
    yield text(380, 240, "Each shape is a whole bag. The dashed outlines are the threshold:", FAINT)
    yield text(380, 258, "it leaves a promised share of known bags outside, such as 5%.", FAINT)


def bag_classifier() -> Iterator[str]:
    """Three kinds of member score one bag, and their scores are mixed into one answer."""
    yield bag(20, 96, ".a..a.", "A bag")
    members = {
        "Whole-bag summaries": "each feature's mean and extremes",
        "Kernel embedding": "likeness to each training bag",
        "Key instances": "the few that speak for a class",
    }
    for row, (title, detail) in enumerate(members.items()):
        middle = 52 + 78 * row
        yield line(f"M114 130L164 {middle}", arrow=True) + step(
            170, middle - 26, 270, title, detail
        )
        yield line(f"M444 {middle}L486 {110 + 20 * row}", arrow=True)
    yield step(492, 86, 160, "Weighted vote", "by how well each\nmember scored\nheld-out bags")
    yield line("M656 130H682", arrow=True) + text(720, 135, "class A", BLUE, bold=True)


def pu_classifier() -> Iterator[str]:
    """A few known positives put the unlabelled bags in order, with likely positives first."""
    yield text(120, 26, "A few known positives", BLUE, bold=True)
    yield bag(25, 44, ".a..a.", colour=BLUE) + bag(125, 44, "a.....", colour=BLUE)
    yield text(503, 26, "Many unlabelled bags: some are positive too", bold=True)
    yield from (bag(262 + 98 * column, 44, "......") for column in range(5))
    yield line("M120 120V134H503V120") + line("M380 134V164", arrow=True)
    ranked = ["..a.a.", "...a..", "......", "......", "......"]
    for column, kinds in enumerate(ranked):
        colour = BLUE if "a" in kinds else FAINT
        yield bag(95 + 120 * column, 174, kinds, f"rank {column + 1}", colour)
    yield line("M320 166V268", dashed=True)
    yield text(200, 286, "likely positive: check these first", BLUE)
    yield text(500, 286, "probably not", FAINT)


def mien_metric() -> Iterator[str]:
    """Key instances form a super-bag for each class, and a new bag goes to the nearest."""
    yield text(70, 24, "Training bags", bold=True) + text(305, 24, "Super-bags", bold=True)
    yield bag(25, 40, ".a..a.", colour=BLUE) + bag(25, 220, "b...b.", colour=ORANGE)
    yield line("M120 74H252", arrow=True) + text(186, 66, "key instances", FAINT)
    yield line("M120 254H252", arrow=True) + text(186, 274, "key instances", FAINT)
    yield line("M120 96L252 154", arrow=True) + line("M120 232L252 174", arrow=True)
    yield text(150, 169, "all the rest", FAINT)
    answers = [("a", "class A"), (".", "novel"), ("b", "class B")]
    for row, (kind, answer) in enumerate(answers):
        y, colour = 40 + 90 * row, PURPLE if kind == "." else SHAPES[kind][1]
        yield bag(260, y, kind * 6, colour=FAINT if kind == "." else colour)
        yield line(f"M636 {144 + 20 * row}L560 {y + 34}H358", arrow=True, dashed=True)
        yield text(460, y + 25, f"if nearest: {answer}", colour, bold=True)
    yield text(460, 183, "(the meta super-bag)", FAINT)
    yield bag(640, 130, "..n..n", "A new bag")


def milble() -> Iterator[str]:
    """Instances of positive bags and whole unlabelled bags are points of one space."""
    yield bag(25, 24, ".a..a.", "Positive bag", BLUE) + bag(25, 140, "......", "Unlabelled bag")
    yield line("M122 58H288", arrow=True) + text(
        205, 30, "a weighted point\nfor each instance", FAINT
    )
    yield line("M122 174H288", arrow=True) + text(205, 146, "one point for\nthe whole bag", FAINT)
    yield frame(296, 16, 444, 212) + line("M500 220L610 24", dashed=True)
    yield mark(660, 70, "a", 1.5) + mark(622, 108, "a", 1.3)
    yield from (mark(x, y, ".", 0.6) for x, y in [(380, 50), (440, 74), (500, 48), (470, 104)])
    for x, y in [(330, 140), (384, 172), (440, 142), (464, 186), (600, 172)]:
        yield f'<rect x="{x}" y="{y}" width="24" height="18" rx="5" fill="none" stroke="{FAINT}"/>'
    yield text(680, 212, "positive side", BLUE, bold=True)
    yield text(380, 254, "In turns, the boundary is fitted to the points, and the weight", FAINT)
    yield text(380, 272, "(the size of a shape) moves to the instances that look positive.", FAINT)


HEIGHTS = {
    bags: 196,
    open_set: 274,
    bag_classifier: 260,
    pu_classifier: 302,
    mien_metric: 304,
    milble: 288,
}

if __name__ == "__main__":
    for draw, height in HEIGHTS.items():
        parts = [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
            f'viewBox="0 0 {WIDTH} {height}" font-family="Helvetica, Arial, sans-serif" '
            'font-size="14" text-anchor="middle">',
            f"<title>{draw.__doc__}</title>",
            '<marker id="tip" viewBox="0 0 8 8" refX="7" refY="4" markerWidth="6" markerHeight="6" '
            f'orient="auto"><path d="M0 0L8 4L0 8z" fill="{FAINT}"/></marker>',
            '<rect width="100%" height="100%" rx="8" fill="white"/>',
            *draw(),
            "</svg>\n",
        ]
        (IMAGES / f"{draw.__name__.replace('_', '-')}.svg").write_text("\n".join(parts), "utf-8")
