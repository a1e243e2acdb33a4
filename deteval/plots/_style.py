"""What all charts share: colours, escaping of users' text, creating axes and saving figures."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from deteval._report.palette import FAINT, PALETTE
from deteval._utils.errors import InputError
from deteval._utils.files import PathLike
from deteval._utils.outputs import CHART_MARK, atomic_write

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SEQUENTIAL = "Blues"  # one hue, so that lightness alone carries the value

_DASHES = ("-", "--", "-.", ":")
# These fonts are used, if installed, for scripts that matplotlib's default font lacks.
_FALLBACK_FONTS = (
    "Noto Sans CJK SC", "Noto Sans CJK JP", "Source Han Sans SC", "WenQuanYi Zen Hei",
    "WenQuanYi Micro Hei", "Droid Sans Fallback", "PingFang SC", "Hiragino Sans",
    "Arial Unicode MS", "Microsoft YaHei", "Yu Gothic", "Malgun Gothic", "Noto Sans Devanagari",
    "Noto Sans Thai", "Nirmala UI",
)  # fmt: skip


def series_style(index: int) -> dict[str, Any]:
    """Return the `Axes.plot` keywords of a series. Dashes vary once the colours run out."""
    cycle, colour = divmod(index, len(PALETTE))
    return {"color": PALETTE[colour], "linestyle": _DASHES[cycle % len(_DASHES)]}


def label_text(value: object, max_length: int = 32) -> str:
    """Escape a user's name for matplotlib, and shorten it in the middle to `max_length`.

    The result is never parsed as a formula or hidden from a legend. Control characters, and
    characters that no installed font has, are written as escapes. Call `finish` on the axes
    afterwards to enable the fallback fonts.
    """
    text = "".join(char if _can_draw(char) else ascii(char)[1:-1] for char in str(value))
    if len(text) > max_length:
        text = f"{text[: max_length // 2]}…{text[len(text) - (max_length - 1) // 2 :]}"
    text = text.replace("$", r"\$")
    return f"\N{ZERO WIDTH SPACE}{text}" if text.startswith("_") else text


def distinct_labels(values: Iterable[object], max_length: int = 32) -> list[str]:
    """Apply `label_text` to each name, keeping the labels distinct.

    Names that would be shortened to the same label show the part where they differ instead.
    Labels that are still equal are numbered.
    """
    names = list(map(str, values))
    labels = [label_text(name, max_length) for name in names]
    indices_by_label: dict[str, list[int]] = {}
    for index, label in enumerate(labels):
        indices_by_label.setdefault(label, []).append(index)
    for group in (indices for indices in indices_by_label.values() if len(indices) > 1):
        shared = _shared_length([names[index] for index in group])
        start = shared - max_length // 2 if shared > max_length * 2 // 3 else 0
        stop = start + max_length - 2
        for index in group:
            before, after = "…" if start else "", "…" if stop < len(names[index]) else ""
            labels[index] = label_text(before + names[index][start:stop] + after, max_length)
    counts = Counter(labels)
    return [label if counts[label] == 1 else f"{label} #{n}" for n, label in enumerate(labels, 1)]


def _shared_length(names: list[str]) -> int:
    """The number of characters at the start that all the names have in common."""
    differences = (at for at, chars in enumerate(zip(*names, strict=False)) if len(set(chars)) > 1)
    return next(differences, min(map(len, names)))


def new_axes(width: float = 6.4, height: float = 4.8) -> Axes:
    """Create axes on a new figure, sized in inches, that pyplot does not manage."""
    from matplotlib.figure import Figure

    return Figure((width, height), layout="constrained").add_subplot()


def finish(ax: Axes, grid: Literal["x", "y", "both"] | None = "both") -> Axes:
    """Apply the common style and the fallback fonts, once everything is drawn."""
    from matplotlib.text import Text

    if grid:
        ax.grid(axis=grid, color=FAINT, linewidth=0.8)
        ax.set_axisbelow(True)
        ax.spines[["top", "right"]].set_visible(False)
    for text in ax.findobj(Text):
        text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), *_fallback_fonts()])))
    return ax


def legend_below(ax: Axes) -> None:
    """Put the legend below the x axis, where it hides no line."""
    from matplotlib.transforms import ScaledTranslation

    below = ax.transAxes + ScaledTranslation(0, -0.45, ax.figure.dpi_scale_trans)
    texts = ax.get_legend_handles_labels()[1]
    ax.legend(
        loc="upper center", bbox_to_anchor=(0.5, 0), frameon=False, fontsize=9,
        bbox_transform=below,
        ncols=2 if len(texts) > 3 and sum(sorted(map(len, texts))[-2:]) <= 70 else 1,
    )  # fmt: skip


def chart_suffix(path: PathLike) -> str:
    """Return the extension that decides a chart's format, or raise if it names none."""
    suffix = Path(path).suffix.lower()
    if suffix not in (".png", ".svg", ".pdf", ".jpg", ".jpeg"):
        raise InputError(f"Cannot draw {path}: end the name with .png, .svg, .pdf or .jpg.")
    return suffix


def save_figure(figure: Any, path: PathLike) -> None:
    """Write a figure atomically, in the format given by the file extension."""
    suffix = chart_suffix(path)
    # The mark tells the guard of outputs that a later chart may replace this one.
    is_jpeg = suffix in (".jpg", ".jpeg")
    mark: Any = {"pil_kwargs": {"comment": CHART_MARK}}
    mark = mark if is_jpeg else {"metadata": {"Creator": CHART_MARK}}
    with atomic_write(path) as file:
        figure.savefig(file, format=suffix[1:], dpi=150, **mark)


@cache
def _fallback_fonts() -> tuple[str, ...]:
    from matplotlib.font_manager import fontManager

    installed = set(fontManager.get_font_names())
    return tuple(name for name in _FALLBACK_FONTS if name in installed)


def _can_draw(char: str) -> bool:
    if char.isascii() or not char.isprintable():
        return char.isprintable()
    from matplotlib import rcParams
    from matplotlib.font_manager import FontProperties, findfont, get_font

    families = (*rcParams["font.family"], *_fallback_fonts())
    fonts = (FontProperties(family=[family]) for family in families)
    return any(get_font(findfont(font)).get_char_index(ord(char)) for font in fonts)
