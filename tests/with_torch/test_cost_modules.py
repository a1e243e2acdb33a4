import copy
import pickle
import sys

import pytest

import deteval

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402

from deteval import InputError  # noqa: E402
from deteval.cost import profile  # noqa: E402


class Restless(nn.Module):
    """Changes its buffers and its input, and draws random numbers, in any mode."""

    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout().eval())
        self.register_buffer("steps", torch.zeros(()))

    def forward(self, x):
        self.steps += 1
        return self.body(x.neg_()) + torch.rand(1)


@pytest.mark.parametrize("width", [4, 5], ids=["runs", "fails"])
def test_everything_is_left_as_it_was(width):
    model, x = Restless(), torch.ones(2, width)
    model.body.register_forward_hook(lambda *_: None)
    before = copy.deepcopy(model.state_dict())

    def state():
        modules = [
            (m.training, list(m._forward_hooks), list(m._forward_pre_hooks))
            for m in model.modules()
        ]
        seed, fast = torch.get_rng_state().tolist(), torch.backends.mha.get_fastpath_enabled()
        return modules, seed, fast, torch.get_num_threads(), x.tolist(), id(model.steps)

    expected = state()
    if width == 4:
        assert profile(model, inputs=x, runs=1, warmup=1, threads=3).latency.threads == 3
    else:
        with pytest.raises(InputError, match=r"Restless does not run on input 0 \[2, 5\] float32"):
            profile(model, inputs=x, threads=3)
    assert state() == expected
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)


class TwoInputs(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.pixels = nn.Embedding(10, 4), nn.Linear(6, 4)

    def forward(self, image, text):
        return {"logits": self.pixels(image) @ self.words(text).mT}


@pytest.mark.parametrize(
    "feed",
    [
        {"input_shape": [(2, 6), (5,)], "input_dtype": ["float32", "int64"]},
        {"input_shape": {"text": (5,), "image": (2, 6)}, "input_dtype": ["long", "float"]},
        {"inputs": (torch.ones(2, 6), torch.arange(5))},
        {"inputs": {"text": torch.arange(5), "image": torch.ones(2, 6)}},
    ],
)
def test_several_inputs(feed):
    assert profile(TwoInputs(), **feed, runs=0).macs == 2 * 6 * 4 + 2 * 4 * 5


def test_a_list_of_images_is_one_argument_and_one_batch():
    class Detector(nn.Conv2d):
        def forward(self, images):
            return [{"boxes": nn.Conv2d.forward(self, image)} for image in images]

    result = profile(Detector(3, 4, 1), inputs=[torch.ones(3, 5, 5)] * 2, runs=0)
    assert (result.frames, result.macs) == (2, 2 * 25 * 12)


def test_a_model_that_runs_only_once_gets_a_message():
    class Forgetful(nn.Module):
        def forward(self, x):
            return x + self.offsets.pop()

    model = Forgetful()
    model.offsets = [1]
    with pytest.raises(InputError, match="failed while it was timed: IndexError"):
        profile(model, (1, 4))


def test_lazy_layers_are_refused_untouched():
    with pytest.raises(InputError, match="Run it once"):
        profile(nn.LazyLinear(3), (1, 4))


@pytest.fixture
def zoo(tmp_path, monkeypatch):
    (tmp_path / "zoo.py").write_text(
        "from torch import nn\n"
        "def small():\n    print('loading')\n    return nn.Conv2d(3, 4, 3)\n"
        "def words():\n    return nn.Embedding(9, 4)\n"
        "def weights():\n    return {}\n"
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    sys.modules.pop("zoo", None)


@pytest.mark.usefixtures("zoo")
@pytest.mark.parametrize("name", ["zoo:small", "zoo.py:small"])
def test_a_factory_on_the_command_line(cli, name):
    run = cli("profile", name, "--input-shape", 2, 3, 5, 5, "--runs", 2, "--json", "-")
    assert (run.json["model"], run.json["macs"], run.json["frames"]) == (name, 2 * 4 * 9 * 27, 2)
    assert run.json["timing"]["runtime"] == f"torch {torch.__version__}"
    assert run.err == "loading\n"


@pytest.mark.usefixtures("zoo")
@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("zoo:small", "--input-shape 1 3 224 224"),
        ("zoo:small --input-shape 1 4 5 5", "does not run on input 0 [1, 4, 5, 5]"),
        ("zoo:words --input-shape 1 4", "Check --input-dtype"),
        ("zoo:words --input-shape 1 4 --input-dtype whole", "no data type 'whole'"),
        ("zoo:weights --input-shape 1", "gave a dict"),
        ("zoo:large --input-shape 1", "no attribute 'large'"),
        ("aquarium:small --input-shape 1", "No module named 'aquarium'"),
    ],
)
def test_refusals(cli, words, message):
    run = cli("profile", *words.split())
    assert run.status == 2
    assert message in run.err


def test_a_wrapper_that_runs_a_copy_of_its_network_is_counted_and_left_whole():
    class Wrapper(torch.nn.Module):  # as Ultralytics' YOLO is
        def __init__(self):
            super().__init__()
            self.network, self.copies = torch.nn.Linear(4, 2), []

        def forward(self, x):
            if not self.copies:
                self.copies.append(copy.deepcopy(self.network))
                torch.eye(2) @ self.copies[0].weight  # work that only the first call does
            return self.copies[0](x)

    model = Wrapper()
    assert deteval.cost.profile(model, (1, 4), runs=0).macs == 8
    assert model(torch.ones(1, 4)).shape == (1, 2)
    assert pickle.dumps(model.copies[0])  # which a hook would prevent


@pytest.mark.parametrize(("name", "hides"), [("nms", 0), ("roi_align", 0), ("deform_conv2d", 1)])
def test_which_operators_of_torchvision_multiply(name, hides):
    from deteval.cost._torch_ops import may_hide_macs

    assert may_hide_macs(f"torchvision::{name}") == hides
