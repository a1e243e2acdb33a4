# Every target makes the environment that it needs, in .venv.
PYTHON ?= python3
BIN := .venv/bin
KERNELS := $(shell find deteval -name '*.pyx' -o -name '*.pxi')
BUILD_INPUTS := pyproject.toml setup.py $(KERNELS)
# Python prefers a kernel that was built for its own version to a newer one for the stable ABI.
REMOVE_KERNELS := find deteval \( -name '*.so' -o -name '*.cpp' \) -delete
EXTRAS := dev dask docs onnx view
FUZZ_SECONDS ?= 600
TORCH ?= torch==2.13.0
# torchvision needs the build of torch that it was made for, so the frameworks have their own.
FRAMEWORKS ?= torch==2.14.1 torchvision==0.29.1
WITHOUT_TORCH := --ignore tests/with_torch --ignore tests/with_frameworks
# A file's tests stay in one process, where they share a browser or a cluster.
IN_PARALLEL := --numprocesses auto --maxprocesses 4 --dist loadfile

.PHONY: demo test test-slow test-torch test-frameworks test-install test-arm test-windows \
	fuzz docs lint clean

demo: .venv/.base
	$(BIN)/deteval eval fixtures/demo/gt.json fixtures/demo/dt.json --per-class
	$(BIN)/python fixtures/paint_demo.py build/pictures
	$(BIN)/deteval report fixtures/demo/gt.json fixtures/demo/dt.json fixtures/demo/dt_b.json \
		--images build/pictures --slice-by light -o build/report.html

test: .venv/.dev
	$(BIN)/pytest $(WITHOUT_TORCH) $(IN_PARALLEL) -m "not slow"

test-slow: .venv/.dev
	$(BIN)/pytest $(WITHOUT_TORCH) $(IN_PARALLEL) -m slow

test-torch: .venv/.torch
	$(BIN)/pytest tests/with_torch

test-frameworks: .venv/.frameworks
	.venv/frameworks/bin/pytest tests/with_frameworks

test-install:
	tests/install.sh $(PYTHON)

# Emulating ARM is too slow for more than the kernels and what rests directly on them.
test-arm:
	tests/emulated.sh arm tests/test_against_pycocotools.py tests/api/test_saving.py \
		$(addprefix tests/,compat curves data evaluator fuzz panoptic protocols semantic tracking) \
		$(addprefix tests/,detection/benchmarks detection/test_matching_kernels.py) \
		$(addprefix tests/,io/formats/coco io/test_csv.py)

test-windows:
	tests/emulated.sh windows $(WITHOUT_TORCH) --ignore tests/distributed

fuzz: .venv/.dev
	$(BIN)/pip install --quiet atheris
	tests/fuzz/run.sh $(BIN)/python $(FUZZ_SECONDS)

docs: .venv/.dev
	$(BIN)/zensical build --clean

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(BIN):$$PATH" $(BIN)/cython-lint $(KERNELS)
	$(BIN)/mypy
	npx --yes @biomejs/biome@2.6.12 check --error-on-warnings

clean:
	rm -rf .cache .venv build dist *.egg-info
	$(REMOVE_KERNELS)

.venv/.base: $(BUILD_INPUTS)
	$(REMOVE_KERNELS)
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	$(BIN)/python -m compileall -q deteval
	touch $@

# Installing the extras as '.[dev]' would compile the kernels again.
.venv/.dev: .venv/.base
	$(BIN)/python -c "import tomllib; project = tomllib.load(open('pyproject.toml', 'rb'))['project']; \
		extras = [project['optional-dependencies'][name] for name in '$(EXTRAS)'.split()]; \
		print(*sum(extras, project['dependencies']), sep='\n')" >.venv/requirements.txt
	$(BIN)/pip install --quiet --requirement .venv/requirements.txt
	touch $@

.venv/.torch: .venv/.dev
	$(BIN)/pip install --quiet '$(TORCH)' torchmetrics
	touch $@

.venv/.frameworks: $(BUILD_INPUTS)
	$(PYTHON) -m venv .venv/frameworks
	.venv/frameworks/bin/pip install --quiet $(FRAMEWORKS) --editable '.[dev,onnx,pandas,video]' \
		accelerate ipykernel lap lightning nbclient onnxslim supervision timm transformers \
		ultralytics
	.venv/frameworks/bin/hf download --quiet facebook/detr-resnet-50 \
		config.json model.safetensors preprocessor_config.json
	touch $@
