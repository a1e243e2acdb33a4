import pytest

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402
from torch.nn import functional  # noqa: E402
from with_torch import cost_models  # noqa: E402

from deteval import InputWarning  # noqa: E402
from deteval.cost import profile  # noqa: E402

# TorchScript, its ONNX exporter and eager quantisation are deprecated, but users still have them.
pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore::FutureWarning", "ignore::UserWarning:torch",
    "ignore::torch.jit.TracerWarning",
)  # fmt: skip
IMAGE = (1, 3, 224, 224)


class Calls(nn.Module):
    """A module whose forward is `function(*parts, *inputs)`."""

    def __init__(self, function, *parts):
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(parts)

    def forward(self, *inputs):
        return self.function(*self.parts, *inputs)


def count(model, *shapes, **options):
    return profile(model, shapes, runs=0, **options)


def exported(model, folder, *shapes):
    path = folder / "model.onnx"
    model = Calls(nn.Module.__call__, model)  # the exporter would trace default arguments too
    torch.onnx.export(model.eval(), tuple(map(torch.rand, shapes)), path, dynamo=False)
    return path


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "parameters", "macs"),
    [
        ("alexnet", 61_100_840, 714_188_480),
        ("resnet18", 11_689_512, 1_814_073_344),
        ("resnet50", 25_557_032, 4_089_184_256),
    ],
)
def test_published_counts(name, parameters, macs):
    result = count(getattr(cost_models, name)(), IMAGE)
    assert (result.parameters, result.macs, result.flops) == (parameters, macs, 2 * macs)
    assert result.parameter_bytes_by_dtype == {"float32": 4 * parameters}
    assert not result.warnings


@pytest.mark.slow
def test_resnet18_has_the_same_macs_as_onnx(tmp_path):
    assert count(exported(cost_models.resnet18(), tmp_path, IMAGE)).macs == 1_814_073_344


# A transformer layer on 2 sequences of 10 tokens, 16 wide, with 32 hidden units.
PROJECTIONS, MIXING, FEED_FORWARD = 4 * 20 * 16 * 16, 2 * 2 * 10 * 10 * 16, 2 * 20 * 16 * 32
TOKENS = (2, 10, 16)


def encoder_layer():
    return nn.TransformerEncoderLayer(16, 4, 32, batch_first=True).eval()


def self_attention(need_weights):
    attention = nn.MultiheadAttention(16, 4, batch_first=True)
    return Calls(lambda layer, x: layer(x, x, x, need_weights=need_weights)[0], attention)


# Each case has the module, the shapes of its inputs, and the expected MACs.
PORTABLE = {
    "grouped": (lambda: nn.Conv2d(8, 12, 3, groups=4), [(2, 8, 7, 7)], 2 * 12 * 25 * 2 * 9),
    "dilated": (lambda: nn.Conv1d(4, 6, 3, dilation=2), [(1, 4, 20)], 6 * 16 * 4 * 3),
    "3-D": (lambda: nn.Conv3d(2, 3, 2, 2), [(1, 2, 4, 4, 4)], 3 * 8 * 2 * 8),
    "transposed": (
        lambda: nn.ConvTranspose2d(4, 6, 3, 2, groups=2), [(2, 4, 5, 5)], 2 * 25 * 4 * 3 * 9,
    ),
    "linear": (lambda: nn.Linear(16, 5), [TOKENS], 20 * 16 * 5),
    "broadcast": (lambda: Calls(torch.matmul), [(2, 1, 3, 4), (5, 4, 6)], 2 * 5 * 3 * 4 * 6),
    "matrix by vector": (lambda: Calls(torch.matmul), [(3, 4), (4,)], 12),
    "dot": (lambda: Calls(torch.matmul), [(4,), (4,)], 4),
    "einsum": (
        lambda: Calls(lambda a, b: torch.einsum("bqd,bkd->bqk", a, b)),
        [(2, 3, 4), (2, 5, 4)], 2 * 3 * 5 * 4,
    ),
    "fused attention": (
        lambda: Calls(functional.scaled_dot_product_attention),
        [(2, 4, 3, 8), (2, 4, 5, 8), (2, 4, 5, 8)], 2 * 4 * 3 * 5 * (8 + 8),
    ),
    "attention with wider values": (
        lambda: Calls(functional.scaled_dot_product_attention),
        [(2, 4, 3, 8), (2, 4, 5, 8), (2, 4, 5, 16)], 2 * 4 * 3 * 5 * (8 + 16),
    ),
    "multi-head": (lambda: self_attention(False), [TOKENS], PROJECTIONS + MIXING),
    "multi-head with weights": (lambda: self_attention(True), [TOKENS], PROJECTIONS + MIXING),
    "encoder layer": (encoder_layer, [TOKENS], PROJECTIONS + MIXING + FEED_FORWARD),
    "LSTM": (
        lambda: nn.LSTM(16, 8, 2, bidirectional=True), [TOKENS], 20 * 2 * 2 * 4 * 8 * (16 + 8),
    ),
    "GRU": (lambda: nn.GRU(16, 8, batch_first=True), [TOKENS], 20 * 3 * 8 * (16 + 8)),
    "RNN": (lambda: nn.RNN(16, 8), [TOKENS], 20 * 8 * (16 + 8)),
}  # fmt: skip
TORCH_ONLY = {
    "LSTM without bias": (lambda: nn.LSTM(16, 8, bias=False), [TOKENS], 20 * 4 * 8 * (16 + 8)),
    "LSTM cell": (lambda: nn.LSTMCell(16, 8), [(3, 16)], 3 * 4 * 8 * (16 + 8)),
    "bilinear": (lambda: nn.Bilinear(3, 4, 5), [(2, 3), (2, 4)], 2 * 5 * (3 * 4 + 4)),
    "addbmm": (lambda: Calls(torch.addbmm), [(3, 5), (2, 3, 4), (2, 4, 5)], 2 * 3 * 4 * 5),
    "in place": (lambda: Calls(torch.Tensor.addmm_), [(3, 5), (3, 4), (4, 5)], 3 * 4 * 5),
    "inference mode": (
        lambda: Calls(torch.inference_mode()(lambda layer, x: layer(x)), encoder_layer()),
        [TOKENS], PROJECTIONS + MIXING + FEED_FORWARD,
    ),
    "scripted": (
        lambda: torch.jit.script(encoder_layer()), [TOKENS], PROJECTIONS + MIXING + FEED_FORWARD,
    ),
    "without weights in memory": (lambda: nn.Linear(16, 5, device="meta"), [TOKENS], 20 * 16 * 5),
}  # fmt: skip


@pytest.mark.parametrize("case", PORTABLE | TORCH_ONLY)
def test_macs_equal_the_count_on_paper(case):
    build, shapes, macs = (PORTABLE | TORCH_ONLY)[case]
    result = count(build(), *shapes)
    assert result.macs == macs
    assert not result.warnings


@pytest.mark.parametrize("case", PORTABLE)
def test_the_export_has_the_same_macs(case, tmp_path):
    build, shapes, macs = PORTABLE[case]
    assert count(exported(build(), tmp_path, *shapes)).macs == macs


def test_the_export_has_the_same_parameters(tmp_path):
    layer = encoder_layer()
    for weight in layer.parameters():
        nn.init.normal_(weight)  # the exporter would merge equal tensors
    expected = 4 * 16 * 17 + (32 * 17 + 16 * 33) + 4 * 16
    assert count(layer, TOKENS).parameters == expected
    assert count(exported(layer, tmp_path, TOKENS)).parameters == expected


def test_shared_weights_count_once_and_calls_every_time():
    first, tied, alias = (nn.Linear(4, 4, bias=False) for _ in range(3))
    tied.weight = first.weight
    alias.weight = nn.Parameter(first.weight.T)
    result = count(nn.Sequential(first, tied, alias, first), (1, 4))
    rows = [(layer.name, layer.calls, layer.parameters, layer.macs) for layer in result.layers]
    assert rows == [("0", 2, 16, 32), ("1", 1, 0, 16), ("2", 1, 0, 16)]


def test_functional_calls_belong_to_the_module_that_makes_them():
    model = Calls(lambda layer, x: {"gram": (layer(x) @ layer(x).T).relu()}, nn.Linear(4, 5))
    outer, linear = count(model, (3, 4)).layers
    assert (outer.macs, outer.not_counted, outer.output_shape) == (3 * 5 * 3, {"relu": 1}, (3, 3))
    assert (linear.name, linear.macs) == ("parts.0", 2 * 3 * 4 * 5)


def test_memory_access_is_inputs_weights_and_outputs(tmp_path):
    model = nn.Sequential(
        nn.Conv2d(3, 8, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(128, 2)
    )
    elements = [300 + 224 + 512, 512 + 512, 512 + 128, 128 + 258 + 2]
    for result in count(model, (1, 3, 10, 10)), count(exported(model, tmp_path, (1, 3, 10, 10))):
        assert [layer.memory_access_bytes for layer in result.layers] == [4 * n for n in elements]


def test_an_embedding_reads_only_the_rows_asked_for():
    result = count(nn.Embedding(1000, 8), (2, 5), input_dtype="int64")
    assert result.memory_access_bytes == 10 * 8 + 2 * 10 * 8 * 4
    assert result.not_counted == {"embedding": 1}


def test_sizes_by_data_type():
    model = Calls(lambda a, b, x: b(a(x).float()), nn.Linear(4, 3).half(), nn.BatchNorm1d(3))
    result = count(model, (2, 4))
    assert result.parameter_bytes_by_dtype == {"float16": 2 * 15, "float32": 4 * 6}
    assert result.buffer_bytes == 4 * 6 + 8


@pytest.mark.parametrize(("dtype", "name"), [(torch.qint8, "qint8"), (torch.float16, "float16")])
def test_dynamically_quantised_weights(dtype, name):
    model = torch.ao.quantization.quantize_dynamic(nn.Sequential(nn.Linear(8, 4)), dtype=dtype)
    result = count(model, (3, 8))
    weights = {name: 32 * dtype.itemsize, "float32": 16}
    assert (result.parameters, result.macs) == (36, 3 * 8 * 4)
    assert result.parameter_bytes_by_dtype == weights


def test_statically_quantised_convolutions():
    quantized = torch.ao.nn.quantized
    model = nn.Sequential(
        quantized.Quantize(0.1, 0, torch.quint8), quantized.Conv2d(3, 8, 3), quantized.DeQuantize()
    )
    result = count(model, (1, 3, 6, 6))
    assert (result.parameters, result.macs) == (8 * 27 + 8, 8 * 16 * 27)
    assert result.layers[1].memory_access_bytes == 108 + 216 + 4 * 8 + 128


def test_heavy_work_without_a_formula_is_a_warning():
    with pytest.warns(InputWarning, match="_fft_r2c.*lower bound"):
        result = count(Calls(torch.fft.rfft), (2, 8))
    assert result.not_counted == {"_fft_r2c": 1}


def test_frozen_weights_are_a_warning():
    frozen = torch.jit.freeze(torch.jit.script(nn.Linear(4, 3).eval()))
    with pytest.warns(InputWarning, match="hides its parameters"):
        assert count(frozen, (2, 4)).macs == 24


def test_a_branch_that_cannot_be_watched_is_a_warning():
    branching = Calls(
        lambda x: torch.ops.higher_order.cond(x.sum() > 0, torch.mm, torch.add, (x, x))
    )
    with pytest.warns(InputWarning, match="higher_order::cond"):
        count(branching, (3, 3))
