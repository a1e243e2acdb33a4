"""Runs a model on pictures, and gives or writes its detections."""

from __future__ import annotations

import os
from dataclasses import asdict

from deteval._data import Detections
from deteval._io.files.folders import files_in
from deteval._models.journal import Journal
from deteval._models.names import parse_model
from deteval._models.output import Output
from deteval._models.pictures import file_stamp, find_pictures, label_files, listed_classes
from deteval._models.prediction import run_model
from deteval._models.runner import RunOptions
from deteval._models.runners.factory import forgetting_imports
from deteval._utils.errors import Accept, Finding, InputError, check_accept, short_repr
from deteval._utils.files import PathLike
from deteval._utils.params import require_count
from deteval._utils.version import __version__


def predict(
    model: str,
    images: PathLike,
    output: PathLike | None = None,
    *,
    to: str | None = None,
    split: str | None = None,
    device: str | None = None,
    batch: int = 1,
    input_size: int | None = None,
    min_score: float | None = None,
    overwrite: bool = False,
    accept: Accept = None,
) -> Detections:
    """Run a model on pictures, with the pre- and post-processing of its maker.

    Parameters
    ----------
    model : str
        "hf:NAME_OR_FOLDER", "ultralytics:FILE", "torchvision:NAME[:WEIGHTS]" or "file.py:factory".
        A factory returns a callable from a list of Pillow images to what `evaluate` takes for each.
    images : path
        A folder of pictures, a YOLO data set's data.yaml, or a video.
    output : path, optional
        Where to write the detections. With it, a run that was stopped goes on when it is repeated.
    to : str, optional
        The format of `output`, as for `write`. By default, the extension decides.
    split : str, optional
        The split of a data.yaml. The default is val.
    device : str, optional
        Such as "cpu", "cuda:1" or "mps". The default is a GPU, if there is one.
    batch : int, default 1
        The number of pictures that the model is given at once.
    input_size : int, optional
        The size that the model's own resizing aims at, in pixels.
    min_score : float, optional
        The lowest score that is kept. The default is 0.001, and 0 for Hugging Face.
    overwrite : bool, default False
        Let `output` replace any file but an input, or a folder of labels.
    accept : str or sequence of str, optional
        The codes of refusals to turn into warnings.

    Returns
    -------
    Detections
        With the model's class names, and the name and size of every picture, for `evaluate`.

    Raises
    ------
    InputError
        If the model cannot be loaded or fails, or if a picture cannot be read.
    """
    options = RunOptions(device, input_size, min_score)
    return predict_and_write(model, images, output, to, split, options, batch, overwrite, accept)[0]


@forgetting_imports()
def predict_and_write(
    model: str,
    images: PathLike,
    output: PathLike | None,
    to: str | None,
    split: str | None,
    options: RunOptions,
    batch: int,
    overwrite: bool,
    accept: Accept,
) -> tuple[Detections, tuple[Finding, ...]]:
    """Do as `predict`, and also return the warnings of writing."""
    if not isinstance(model, str | os.PathLike) or not isinstance(images, str | os.PathLike):
        given = f"{short_repr(model)} and {short_repr(images)}"
        raise InputError(f"predict takes the name of a model and a path: got {given}.")
    name = parse_model(os.fspath(model))
    require_count("batch", batch)
    check_accept(accept)
    pictures = find_pictures(images, split)
    if output is None:
        return run_model(name.load(options), pictures, name.text, batch), ()
    model_files = [name.path] if name.path else []
    if name.path and os.path.isdir(name.path):
        model_files = files_in(name.path)
    inputs = [*model_files, *pictures.side_paths, *pictures.paths]
    if os.path.exists(output):
        inputs += label_files(images, split)
    target = Output.guarded(os.fspath(output), to, name.text, inputs, overwrite)
    target.check_names(pictures.names)
    if os.path.exists(output) and not os.path.isfile(output) and not os.path.isdir(output):
        detections = run_model(name.load(options), pictures, name.text, batch)
        return detections, target.write(detections, accept)  # a pipe has no place for a journal
    settings = [__version__, name.text, list(map(file_stamp, model_files)), asdict(options), batch]
    journal = Journal(target.path, settings, pictures)
    earlier = journal.read()
    try:
        detections = run_model(name.load(options), pictures, name.text, batch, journal, earlier)
        findings = target.write(target.numbered(detections, listed_classes(images)), accept)
    except BaseException as error:
        if not journal.n_kept:
            journal.remove()
        elif isinstance(error, KeyboardInterrupt):
            error.add_note(f"Stopped after picture {journal.n_kept:,}. Repeat the run to go on.")
        raise
    journal.remove()
    return detections, findings
