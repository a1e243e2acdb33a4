"""What all charts share: colours, users' text kept as text, new axes and saving."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from deteval._utils.files import PathLike, atomic_write
from deteval.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's colours, which stay apart in every common kind of colour blindness. Their yellow
# is left out: a thin line of it cannot be seen on white.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
INK, MUTED, FAINT = "#222222", "#8A8A8A", "#E3E3E3"
SEQUENTIAL = "Blues"  # one hue, so that lightness alone carries the value

_DASHES = ("-", "--", "-.", ":")
# For scripts that matplotlib's own font lacks, where the system has one of these.
_WIDE_FONTS = (
    "Noto Sans CJK SC", "Noto Sans CJK JP", "Source Han Sans SC", "WenQuanYi Zen Hei",
    "WenQuanYi Micro Hei", "Droid Sans Fallback", "PingFang SC", "Hiragino Sans",
    "Arial Unicode MS", "Microsoft YaHei", "Yu Gothic", "Malgun Gothic", "Noto Sans Devanagari",
    "Noto Sans Thai", "Nirmala UI",
)  # fmt: skip


def series_style(index: int) -> dict[str, Any]:
    """Keywords of `Axes.plot` for a chart's line: dashes take over when the colours run out."""
    lap, colour = divmod(index, len(PALETTE))
    return {"color": PALETTE[colour], "linestyle": _DASHES[lap % len(_DASHES)]}


def label_text(value: object, most: int = 32) -> str:
    """A user's name as matplotlib must be given it, cut in the middle to `most` characters.

    It is never read as a formula or hidden from a legend. Control characters, and those that no
    installed font has, are spelled out as escapes. Call :func:`finish` on the axes afterwards.
    """
    text = "".join(char if _can_draw(char) else ascii(char)[1:-1] for char in str(value))
    if len(text) > most:
        text = f"{text[: most // 2]}…{text[len(text) - (most - 1) // 2 :]}"
    text = text.replace("$", r"\$")
    return f"\N{ZERO WIDTH SPACE}{text}" if text.startswith("_") else text


def distinct_labels(values: Iterable[object], most: int = 32) -> list[str]:
    """:func:`label_text` of each name. Names that would look alike show where they differ."""
    names = [str(each) for each in values]
    labels = [label_text(name, most) for name in names]
    alike: dict[str, list[int]] = {}
    for index, label in enumerate(labels):
        alike.setdefault(label, []).append(index)
    for group in (each for each in alike.values() if len(each) > 1):
        letters = zip(*(names[index] for index in group), strict=False)
        shared = len(list(takewhile(lambda each: len(set(each)) == 1, letters)))
        start = shared - most // 2 if shared > most * 2 // 3 else 0
        for index in group:
            stop = start + most - 2
            part = "…" * (start > 0) + names[index][start:stop] + "…" * (stop < len(names[index]))
            labels[index] = label_text(part, most)
    times = Counter(labels)
    return [each if times[each] == 1 else f"{each} #{n}" for n, each in enumerate(labels, 1)]


def new_axes(width: float = 6.4, height: float = 4.8) -> Axes:
    """Axes on a figure of their own, in inches, which pyplot and its windows know nothing of."""
    from matplotlib.figure import Figure

    return Figure((width, height), layout="constrained").add_subplot()


def finish(ax: Axes, grid: str | None = "both") -> Axes:
    """Give drawn axes the common look, and fonts for other scripts. `grid`: "x", "y" or "both"."""
    from matplotlib.text import Text

    if grid:
        ax.grid(axis=grid, color=FAINT, linewidth=0.8)  # type: ignore[arg-type]
        ax.set_axisbelow(True)
        ax.spines[["top", "right"]].set_visible(False)
    for text in ax.findobj(Text):
        text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), *_wide_fonts()])))
    return ax


def legend_below(ax: Axes) -> None:
    """A legend under the x axis, where it hides no line."""
    from matplotlib.transforms import ScaledTranslation

    below = ax.transAxes + ScaledTranslation(0, -0.45, ax.figure.dpi_scale_trans)
    texts = ax.get_legend_handles_labels()[1]
    ax.legend(
        loc="upper center", bbox_to_anchor=(0.5, 0), frameon=False, fontsize=9,
        bbox_transform=below,
        ncols=2 if len(texts) > 3 and sum(sorted(map(len, texts))[-2:]) <= 70 else 1,
    )  # fmt: skip


def save_figure(figure: Figure, path: PathLike) -> None:
    """Write a figure, whole or not at all, in the format that the name ends with."""
    suffix = Path(path).suffix.lower()
    if suffix not in (".png", ".svg", ".pdf", ".jpg", ".jpeg"):
        raise InputError(f"Cannot draw {path}: end the name with .png, .svg, .pdf or .jpg.")
    with atomic_write(path) as file:
        figure.savefig(file, format=suffix[1:], dpi=150)


@cache
def _wide_fonts() -> tuple[str, ...]:
    from matplotlib.font_manager import fontManager

    installed = set(fontManager.get_font_names())
    return tuple(name for name in _WIDE_FONTS if name in installed)


def _can_draw(char: str) -> bool:
    if char.isascii() or not char.isprintable():
        return char.isprintable()
    from matplotlib import rcParams
    from matplotlib.font_manager import FontProperties, findfont, get_font

    fonts = (FontProperties(family=[name]) for name in (*rcParams["font.family"], *_wide_fonts()))
    return any(get_font(findfont(font)).get_char_index(ord(char)) for font in fonts)
