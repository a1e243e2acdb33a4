import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import deteval
from deteval import InputError, InputWarning, classification
from deteval.cost import tradeoff


@pytest.fixture
def table(tmp_path):
    def write(*rows, **documents):
        for name, document in documents.items():
            (tmp_path / f"{name}.json").write_text(json.dumps(document))
        path = tmp_path / "models.csv"
        path.write_text("\n".join(rows))
        return path

    return write


@pytest.fixture
def birds(fixtures):
    return fixtures / "cost" / "models.csv"


@pytest.mark.slow
@given(st.lists(st.tuples(st.integers(0, 5), st.integers(1, 5)), min_size=1, max_size=12))
def test_the_frontier_is_those_that_none_beats(tmp_path_factory, points):
    path = tmp_path_factory.getbasetemp() / "points.csv"
    rows = [f"m{n},{score / 5},{cost}" for n, (score, cost) in enumerate(points)]
    path.write_text("\n".join(["model,accuracy,GFLOPs", *rows]))
    unbeaten = {
        f"m{n}"
        for n, (score, cost) in enumerate(points)
        if not any(s >= score and c <= cost and (s, c) != (score, cost) for s, c in points)
    }
    result = tradeoff(path)
    assert {model.name for model in result.frontier} == unbeaten
    scores = [model.accuracy for model in result.models]
    assert scores == sorted(scores, reverse=True)


@pytest.mark.parametrize(
    ("budget", "best"),
    [
        ("--max-flops 28.4G", "finch"),
        ("--max-flops 28399MFLOPs", "wren"),
        ("--max-latency 12.8", "finch"),
        ("--max-latency 0.01s", "wren"),
        ("--max-flops 1T --max-parameters 5M", "wren"),
        ("--max-parameters 1e6", None),
    ],
)
def test_budgets(cli, birds, budget, best):
    assert cli("tradeoff", birds, *budget.split(), "--json", "-").json["best"] == best


def test_the_printed_table_ranks_and_marks(cli, birds):
    lines = cli("tradeoff", birds, "--max-latency", 1).out.splitlines()
    rows = [(line.split()[1], "*" in line) for line in lines[1:4]]
    assert rows == [("finch", True), ("heron", False), ("wren", True)]
    assert lines[-1] == "No model is within 1.00 ms."


@pytest.mark.parametrize(
    "rows",
    [
        "name,accuracy,flops,latency_ms,parameters,bytes|a,0.761,8.2e9,12.5,25600000,1e8",
        "Model,Top-1 (%),FLOPs (G),Latency (s),Params (M),Size (MB)|a,76.1,8.2,0.0125,25.6,100",
        "Method;mAP;GMACs;FPS;#Params;size|a;76,1;4,1;80;25,6 M;0,1 GB",
        "Our models||net,AP,FLOPs,time,params,size|a,76.1%,8.2 GFLOPs,12.5 ms,25.6M,100MB",
        "Model,size (pixels),mAPval 50-95,Speed (ms),params (M),FLOPs (B),parameter_bytes"
        "|a,640,76.1,12.5,25.6,8.2,1e8",
    ],
)  # fmt: skip
def test_spellings_give_the_same_figures(table, rows):
    result = tradeoff(table(*rows.split("|")))
    (model,) = result.models
    assert list(vars(model).values())[:6] == ["a", 0.761, 8.2e9, 12.5, 25.6e6, 1e8]
    assert not result.warnings


def test_names_are_found_and_told_apart(table):
    result = tradeoff(table("rank,net,AP,GFLOPs", "1,a,0.5,8", "2,a,0.4,2"))
    assert [model.name for model in result.models] == ["a", "a (2)"]


def test_a_unit_left_out_is_announced(table):
    with pytest.warns(InputWarning, match="25.6 is read as 25.6 M"):
        (model,) = tradeoff(table("model,AP,GFLOPs,params", "a,0.4,8,25.6")).models
    assert model.parameters == 25.6e6


def test_cells_that_name_the_json_of_other_commands(cli, table, demo, fixtures, tmp_path):
    scores, costs = tmp_path / "eval.json", tmp_path / "cost.json"
    cli("eval", *demo, "--json", scores)
    cli(
        "profile",
        fixtures / "cost/tiny.onnx",
        "--input-shape",
        4,
        3,
        32,
        32,
        "--runs",
        1,
        "--json",
        costs,
    )
    scores, costs = (json.loads(path.read_text()) for path in (scores, costs))
    path = table("model,accuracy,latency,profile", "a,eval.json,,cost.json", "b,0,7,cost.json")
    a, b = tradeoff(path).models
    assert (a.accuracy, a.latency_ms, b.latency_ms) == (scores["mmAP"], costs["latency_ms"], 7)
    assert (a.flops, a.parameters) == (2 * (32 * 32 * 16 * 27 + 160), 16 * 28 + 160)  # one frame
    for name in "AP50", "mAP@0.5", "map50":
        assert tradeoff(path, accuracy=name).models[0].accuracy == scores["metrics"]["AP50"]


def test_classifiers_and_profiles_in_cost_columns(table):
    path = table(
        "model,classify,GFLOPs", "a,scores.json,cost.json",
        scores={"metrics": {"accuracy": 0.7, "top5": 0.9}}, cost={"flops": 4e9, "parameters": 10},
    )  # fmt: skip
    (model,) = tradeoff(path).models
    assert (model.accuracy, model.flops, model.parameters) == (0.7, 4e9, 10)
    assert tradeoff(path, accuracy="top-5").models[0].accuracy == 0.9


def test_figures_taken_under_different_conditions_are_announced(cli, table):
    path = table(
        "model,eval,profile", "a,coco.json,one.json", "b,voc.json,two.json",
        coco={"mmAP": 0.4, "protocol": {"name": "coco"}},
        one={"flops": 1, "timing": {"threads": 1}},
        voc={"mmAP": 0.7, "protocol": {"name": "voc07"}},
        two={"flops": 2, "timing": {"threads": 2}},
    )  # fmt: skip
    found = cli("tradeoff", path, "--json", "-").json["warnings"]
    assert [warning["code"] for warning in found] == ["mixed-protocols", "mixed-timings"]
    assert "is an input" in cli("tradeoff", path, "--json", path.with_name("one.json")).err


def test_scores_of_different_classes_are_not_ranked(cli, table, demo):
    whole = deteval.evaluate(*demo)
    person, car = (whole.subset(classes=[name]).to_dict() for name in ("person", "car"))
    rows = "model,eval,GFLOPs", "a,one.json,1", "b,two.json,2"
    run = cli("tradeoff", table(*rows, one=whole.to_dict(), two=person))
    assert (run.status, run.out) == (2, "")
    assert "and 'b' on 1, and only one of them on ['bicycle'" in run.err
    with pytest.raises(InputError, match=r"\['car', 'person'\]") as raised:
        tradeoff(table(*rows, one=car, two=person))
    assert raised.value.code == "not-comparable"
    # Neither another name for the same labels nor a class without objects changes the mean.
    classes = [person["classes"][0] | {"name": "pedestrian"}, {"id": 99, "objects": 0}]
    assert len(tradeoff(table(*rows, one=person, two=person | {"classes": classes})).models) == 2


def test_classifiers_of_different_classes_are_not_ranked(table):
    one, two = (classification.evaluate(labels, labels).to_dict() for labels in ([0, 1, 2], [0, 1]))
    with pytest.raises(InputError, match="on 3 classes and 'b' on 2"):
        tradeoff(table("model,classify,GFLOPs", "a,one.json,1", "b,two.json,2", one=one, two=two))


@pytest.mark.parametrize(
    ("first", "second", "is_refused"),
    [
        ("18", "1", True),
        ("cat; dog", "cat; cow", True),
        ("cat; dog", "3", True),
        ("cat; dog", '"Dog, cat"', False),
        ("cat|dog", "2.0", False),
        ("1203", '"1,203"', False),
        ("80", "", False),
    ],
)
def test_a_column_may_state_the_classes(cli, table, first, second, is_refused):
    path = table("model,AP,GFLOPs,classes", f"a,0.4,1,{first}", f"b,0.5,2,{second}")
    run = cli("tradeoff", path)
    assert (run.status, "cannot be ranked" in run.err) == (2 if is_refused else 0, is_refused)


def test_a_model_without_a_figure_wins_nothing(table):
    path = table("model,AP,latency", "untimed,0.9,", "unscored,,1", "whole,0.5,5")
    with pytest.warns(InputWarning, match="gives no"):
        result = tradeoff(path, max_latency=10)
    assert [model.name for model in result.models] == ["untimed", "whole", "unscored"]
    assert result.frontier == (result.best,) == (result.models[1],)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (["model,AP,GFLOPs"], {}, "no models"),
        (["model,GFLOPs", "a,1"], {}, "Choose one with accuracy="),
        (["model,AP", "a,0.4"], {}, "gives no FLOPs for any model"),
        (["model,AP,GFLOPs", "a,0.4,1"], {"max_size": "1MB"}, "gives no size"),
        (["model,AP,GFLOPs", "a,0.4,1"], {"max_flops": "3ms"}, "budget for FLOPs"),
        (["model,AP,GFLOPs", "a,0.4,1", ",0.5,2"], {}, "line 3 names no model"),
        (["AP,GFLOPs", "0.4,1"], {}, "no column named model"),
        (["model,AP,GFLOPs", "a,0.4,1", "b,inf,2"], {}, "line 3: AP is 'inf'"),
        (["model,AP,GFLOPs", "a,0.4,1", "b,45,2"], {}, "line 2: AP is '0.4', but other rows"),
        (["model,AP,GFLOPs", "a,140,1"], {}, "fraction from 0 to 1"),
        (["model,AP,GFLOPs", "a,0.4,-1"], {}, "above 0"),
        (["model,AP,GFLOPs", "a,0.4,4 GMACs"], {}, "unit of FLOPs"),
        (["model,AP,GFLOPs", "a,good,1"], {}, "not a number"),
        (["model,AP,GFLOPs", "a,gone.json,1"], {}, "line 2: AP: Cannot read"),
        (["model,AP,GFLOPs", "a,boxes.json,1"], {}, "not a result"),
        (["model,eval,profile", "a,0.4,found.json"], {}, "has no costs"),
        (["model,eval,GFLOPs", "a,found.json,1"], {"accuracy": "AP90"}, "from mmAP"),
        (["model,eval,GFLOPs", "a,found.json,1", "b,named.json,2"], {}, "mixes accuracy and mmAP"),
    ],
)
def test_refusals(table, rows, options, message):
    path = table(*rows, boxes=[], found={"mmAP": 0.4}, named={"metrics": {"accuracy": 0.9}})
    with pytest.raises(InputError, match=message):
        tradeoff(path, **options)


@pytest.mark.parametrize(
    ("code", "cost"),
    [
        ("macs-incomplete", "flops"),
        ("parameters-hidden", "parameters"),
        ("parameters-hidden", "size"),
    ],
)
def test_a_lower_bound_is_an_unknown_cost(table, cli, code, cost):
    keys = ("flops", "parameters", "parameter_bytes")
    path = table(
        "model,accuracy,profile",
        "partial,0.9,partial.json",
        "whole,0.5,whole.json",
        partial=dict.fromkeys(keys, 18) | {"warnings": [{"code": code}]},
        whole=dict.fromkeys(keys, 500),
    )
    with pytest.warns(InputWarning, match="'partial'.*only a lower bound"):
        result = tradeoff(path, cost=cost, **{f"max_{cost}": 1000})
    assert (result.best.name, [model.name for model in result.frontier]) == ("whole", ["whole"])
    report = cli("tradeoff", path, "--cost", cost, f"--max-{cost}", 1000, "--json", "-").json
    assert (report["best"], report["frontier"]) == ("whole", ["whole"])
    assert "cost unknown" in cli("tradeoff", path, f"--max-{cost}", 1000).out


def test_a_number_in_the_table_replaces_a_lower_bound(table):
    partial = {"flops": 18, "warnings": [{"code": "macs-incomplete"}]}
    result = tradeoff(table("model,accuracy,GFLOPs,profile", "a,0.9,4,p.json", p=partial))
    assert (result.best.flops, result.warnings) == (4e9, ())
    with pytest.warns(InputWarning, match="only a lower bound"):
        assert tradeoff(table("model,accuracy,GFLOPs", "a,0.9,p.json"), max_flops="1G").best is None
