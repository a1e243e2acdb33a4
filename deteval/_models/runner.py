"""What every runner offers, and the options that it is loaded with."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from numbers import Real
from types import MappingProxyType, ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

from deteval._utils.errors import InputError, short_repr, suggest
from deteval._utils.params import require_count

if TYPE_CHECKING:
    from PIL.Image import Image

MIN_SCORE = 0.001  # for models that suppress duplicates, which takes too long on all their boxes


@dataclass(frozen=True)
class RunOptions:
    """How a model is run. None leaves the choice to the runner."""

    device: str | None = None
    input_size: int | None = None
    min_score: float | None = None

    def __post_init__(self) -> None:
        if self.input_size is not None:
            require_count("input_size", self.input_size)
        score = self.min_score
        if score is not None and not (isinstance(score, Real) and 0 <= score <= 1):
            raise InputError(
                suggest("{} must be from 0 to 1", "min_score") + f", not {short_repr(score)}."
            )


class NetworkInput(NamedTuple):
    """The arguments of one pass through a network."""

    args: tuple[Any, ...]
    kwargs: Mapping[str, Any] = MappingProxyType({})


class Runner(ABC):
    """A loaded model. Calling it on RGB pictures gives what `evaluate` takes for each."""

    iou_type: str | None = "bbox"  # the shapes that it gives; None if only its output tells
    class_names: Mapping[int, str] = MappingProxyType({})
    device: str | None = None
    network: Any = None  # a torch module or the path of an ONNX file, if it is either
    network_seconds: float = 0.0  # spent in the network, over all calls; 0 if it is not known

    def __call__(self, pictures: Sequence[Image]) -> list[Any]:
        """Run pictures of one size together. Padding to a common size would change the output."""
        by_size: dict[tuple[int, int], list[int]] = {}
        for index, picture in enumerate(pictures):
            by_size.setdefault(picture.size, []).append(index)
        outputs: dict[int, Any] = {}
        for indices in by_size.values():
            outputs.update(zip(indices, self.run([pictures[i] for i in indices]), strict=True))
        return [outputs[index] for index in range(len(pictures))]

    @abstractmethod
    def run(self, pictures: list[Image]) -> Sequence[Any]:
        """Run one batch, from pictures to detections in their pixels."""

    def network_input(self, picture: Image) -> NetworkInput | None:
        """Return what the network is given for this picture, if that is known."""
        return None

    def _timed(self, forward: Callable[[], Any]) -> Any:
        """Make a pass through a torch network, and add its time to `network_seconds`."""
        import torch

        start = time.perf_counter()
        with torch.inference_mode():
            output = forward()
        if self.device != "cpu":
            torch.accelerator.synchronize(self.device)
        self.network_seconds += time.perf_counter() - start
        return output


def import_package(module: str, packages: str) -> ModuleType:
    """Import a maker's package, or say in one line what to install."""
    try:
        return import_module(module)
    except ImportError as error:
        message = (
            f"This model needs a package that is missing: run pip install {packages} ({error})."
        )
        raise InputError(message, "missing-extra") from error


def torch_device(requested: str | None) -> str:
    """Return the device to run on. By default, that is the accelerator if there is one."""
    import torch

    if requested is None:
        is_available = torch.accelerator.is_available()
        return str(torch.accelerator.current_accelerator()) if is_available else "cpu"
    device = f"cuda:{requested}" if str(requested).isdecimal() else str(requested)
    try:
        torch.empty(0, device=device)
    except Exception as error:  # its type depends on the device, and on how torch was built
        problem = f"The device {short_repr(requested)} cannot be used ({_first_line(error)}). "
        raise InputError(problem + suggest("Pass {}, for example.", device="cpu")) from error
    return device


@contextmanager
def reporting_failures(problem: str) -> Iterator[None]:
    """Turn whatever a model's own code raises into one line, which starts with `problem`."""
    try:
        yield
    except InputError:
        raise
    except SystemExit as error:
        message = (
            f"{problem}: its code called sys.exit({short_repr(error.code)}). Remove that call."
        )
        raise InputError(message, "model-failed") from error
    except Exception as error:
        cause = f"{type(error).__name__}: {_first_line(error)}"
        if isinstance(error, ModuleNotFoundError):
            message = f"{problem}: {cause}. Install that package with pip."
            raise InputError(message, "missing-extra") from error
        raise InputError(f"{problem}: {cause}.", "model-failed") from error


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:400].rstrip(". ")
