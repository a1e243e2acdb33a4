"""The result of scoring detections: the scores, with the methods that show and store them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from deteval._data import Id
from deteval._detection.scores import DetectionScores
from deteval._utils import display
from deteval._utils.files import PathLike

if TYPE_CHECKING:
    from pandas import DataFrame
    from PIL.Image import Image


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DetectionResult(DetectionScores):
    """The scores of a detector, and the matches behind them.

    Scores are fractions from 0 to 1, and NaN where they are undefined.

    Attributes
    ----------
    protocol : Protocol
        The rules that were applied.
    classes : table
        The ``ids`` and ``names`` of the classes, in the order of every array by class.
    n_images : int
        The number of images, including those without objects.
    n_objects : ndarray of shape (n_classes,)
        The objects that there were to find.
    n_detections : ndarray of shape (n_classes,)
        The detections, before any cap.
    warnings : tuple
        What looks wrong in the input, each with a ``code``, ``message``, ``count`` and ``hints``.
    notes : tuple of str
        How the input was read and joined.
    """

    def to_pandas(
        self,
        table: Literal["classes", "images", "detections", "objects"] = "classes",
        *,
        iou: float | None = None,
        score: float | None = None,
    ) -> DataFrame:
        """Give the rows behind the scores as a data frame. It needs pandas.

        Parameters
        ----------
        table : {"classes", "images", "detections", "objects"}, default "classes"
            What a row stands for. The columns are listed in docs/results.md.
        iou : float, optional
            The overlap that a match needs. By default 0.5 or, if that was not scored, the first.
        score : float, optional
            Leave out detections that score less. By default all take part, and each class's
            precision, recall and F1 are at the score where its F1 is best.

        Returns
        -------
        pandas.DataFrame
            Detections and objects are in the order of ``matches.detections`` and ``matches.truth``.
        """
        from deteval._analysis.tables import Tables, as_frame

        return as_frame(Tables(self, iou, score).get(table))

    def show(
        self,
        image: Id,
        images: PathLike | None = None,
        score: float | None = None,
        *,
        iou: float | None = None,
    ) -> Image:
        """Draw one image with its true positives, false positives and missed objects.

        Parameters
        ----------
        image : int or str
            The image's id or file name.
        images : path, optional
            The folder of pictures. By default, one that is known from the input. Without any, the
            shapes are drawn on a plain ground.
        score : float, optional
            The least score that is drawn. By default, the one with the best F1 over all classes.
        iou : float, optional
            The overlap that a match needs. By default 0.5 or, if that was not scored, the first.

        Returns
        -------
        PIL.Image.Image
            A notebook shows it inline. Elsewhere, call its ``save`` or ``show``.
        """
        from deteval._report.one_image import draw_image

        return draw_image(self, image, images, score, iou)

    def save(self, path: PathLike, *, overwrite: bool = False, attributes: bool = True) -> None:
        """Write the result to one file, which `deteval.load` and every command can open.

        Parameters
        ----------
        path : path
            Any name; ``.deteval`` is the usual ending. An earlier saved result is replaced.
        overwrite : bool, default False
            Replace any other file too, but never an input.
        attributes : bool, default True
            Whether to keep the rows' attributes. If their file has changed since it was scored,
            saving is refused unless this is false.
        """
        from deteval._api.saving import save

        save(self, path, overwrite, attributes)

    def __str__(self) -> str:
        from deteval._analysis import score_text

        return "\n".join(
            display.as_lines(score_text.with_warnings(score_text.summary(self), self.warnings))
        )

    def _repr_html_(self) -> str:
        from deteval._analysis import score_text

        return display.as_html(score_text.overview(self))
