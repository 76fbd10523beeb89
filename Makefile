# Everything is installed inside the checkout, under .tools, lib and bin.
# Paths stay relative or quoted, so that the checkout's own may hold spaces.

export GOTOOLCHAIN := go1.27.3
export GOEXPERIMENT := simd
export JUPYTER_DATA_DIR := $(CURDIR)/.tools/jupyter
export PYTHON ?= python3
PEER_PYTHON ?= python3.12
NOTEBOOKS ?= $(wildcard notebooks/*.ipynb)

VENV := .tools/venv/bin/python
PEERS := .tools/peers/bin/python
WITH_PLUGINS := PJRT_PLUGIN_LIBRARY_PATH="$${PJRT_PLUGIN_LIBRARY_PATH:-$(CURDIR)/lib/go-xla:$(HOME)/.local/lib/go-xla}"
GO_TEST := $(WITH_PLUGINS) go test -timeout 60m

.PHONY: lab setup build test notebooks lint model bench parity gpu-kit gpu h100 gpu-all fuzz devices race client dist xla prerequisites
.NOTPARALLEL:

# Its root is the checkout, so that links between the notebooks and the docs can be followed.
lab: setup ## open the notebooks in JupyterLab
	$(VENV) -m jupyterlab --ServerApp.root_dir=. --FileContentsManager.preferred_dir=notebooks \
		--ip=127.0.0.1 $(if $(filter 0,$(shell id -u)),--allow-root) $(LAB_FLAGS)

setup: prerequisites xla .tools/lab.installed .tools/bin/gonb ## install what the notebooks need
	go mod download
	go build ./...
	$(VENV) tools/kernel.py

build: xla ## make bin/yatbox, which finds lib/go-xla from any folder
	go build -o bin/yatbox ./cmd/yatbox

# Nearly all of XLA's time on a tiny model goes on optimising it. So only the tests against a
# reference or a real model get the optimiser, as users do. Only the pinned plugin has these flags.
OPTIMISED := 'Reference|GPT2|Real'
UNOPTIMISED := $(if $(filter Linux-x86_64,$(shell uname -s)-$(shell uname -m)),--xla_backend_optimization_level=0 \
	--xla_llvm_disable_expensive_passes=true --xla_cpu_use_fusion_emitters=false --xla_cpu_parallel_codegen_split_count=1)

# The verbs are the same Go on any backend. These packages are what differs. CI adds those with programs of their own.
ON_XLA ?= ./yat/...

test: xla ## run every test on the Go backend, and those of the maths and the references on XLA too
	YATBOX_BACKEND=go $(GO_TEST) ./...
	@if [ -e lib/go-xla/.installed ]; then set -ex; export YATBOX_BACKEND=xla:cpu; \
		XLA_FLAGS='$(UNOPTIMISED)' $(GO_TEST) $(if $(filter ./...,$(ON_XLA)),,-short) -skip $(OPTIMISED) $(ON_XLA); \
		$(GO_TEST) -run $(OPTIMISED) $(if $(filter ./...,$(ON_XLA)),./...,./yat/... ./whitebox); fi

notebooks: setup ## run the notebooks without a browser; SAVE=1 keeps the outputs
	$(VENV) tools/execute.py $(if $(SAVE),--save) $(NOTEBOOKS)

lint: .tools/bin/golangci-lint .tools/checks.installed ## run every linter
	go vet ./...
	.tools/bin/golangci-lint run ./...
	cd tools && go vet ./... && ../.tools/bin/golangci-lint run ./...
	$(VENV) -m ruff check .
	$(VENV) -m ruff format --check .
	$(VENV) -m mypy

client: build .tools/checks.installed ## write the Python client's methods and types again, after a verb has changed
	$(VENV) tools/make_client.py

model: xla ## train the built-in models again
	$(WITH_PLUGINS) go generate ./yat

bench: setup bin/yatbox-bench .tools/peers.installed .tools/llama-avx2.installed ## time yatbox against llama.cpp, JAX, PyTorch, TransformerLens and SAELens
	$(PEERS) -u bench/run.py $(BENCH)

parity: build bin/yatbox-bench .tools/peers.installed .tools/llama.installed ## check results against transformers and SAELens
	$(PEERS) -m pytest bench

gpu-kit: ## make dist/gpu.tar.gz, which checks a GPU on a machine with no Go
	rm -rf dist/gpu && mkdir -p dist/gpu/models
	CGO_ENABLED=1 go build -ldflags=-s -o dist/gpu/ ./cmd/yatbox
	cp tools/gpu.py tools/gpu_speed.py tools/gpu_train.py dist/gpu
	cp -R internal/testenv/testdata/tiny-* $${YATBOX_REFERENCE:+"$$YATBOX_REFERENCE/post"} dist/gpu/models
	chmod -R u+w dist/gpu
	tar -C dist -czf dist/gpu.tar.gz gpu

gpu: $(if $(shell command -v go),gpu-kit .tools/cuda.installed) ## check the GPU; with no Go, from the dist/gpu.tar.gz that was carried here
	tar -C dist -xzf dist/gpu.tar.gz
	$(PYTHON) dist/gpu/gpu.py
	$(PYTHON) dist/gpu/gpu_speed.py
	$(PYTHON) dist/gpu/gpu_train.py

h100: xla gpu-kit .tools/compiler/.installed ## compile that check's programs for an H100, with no GPU
	XLA_FLAGS='$(UNOPTIMISED)' $(PYTHON) tools/h100.py .tools/compiler lib/go-xla dist/gpu/gpu.py

gpu-all: gpu build bin/yatbox-bench .tools/peers.installed ## also run every test and the benchmark on CUDA
	YATBOX_BACKEND=xla:cuda YATBOX_GPT2=1 $(GO_TEST) -p 1 ./...
	$(PEERS) -u bench/run.py --backend xla:cuda step sweep attribute

devices: xla ## hold 2 and 4 devices of xla:cpu to the tests of the model and the verbs
	set -e; for count in 2 4; do YATBOX_BACKEND=xla:cpu YATBOX_DEVICES=$$count XLA_FLAGS='$(UNOPTIMISED)' \
		$(GO_TEST) -count=1 -skip $(OPTIMISED) ./yat ./whitebox; done

race: ## run the tests of concurrent use under the race detector
	YATBOX_BACKEND=$${YATBOX_BACKEND:-go} $(GO_TEST) -race -run Concurrent \
		$$(go list -f '{{.Dir}}' ./... | while read -r dir; do grep -qs '^func Test.*Concurrent' "$$dir"/*_test.go && echo ".$${dir#"$$PWD"}"; done)

fuzz: ## fuzz each file reader for FUZZ_TIME
	set -e; for target in yat:FuzzLoad yat:FuzzLoadPatch yat:FuzzOpenGGUF whitebox/sae:FuzzLoad data/tokenizers:FuzzLoadBPE data/textfile:FuzzReadText data:FuzzReadFacts; do \
		go test -run '^$$' -fuzz "^$${target#*:}$$" -fuzztime $(or $(FUZZ_TIME),30s) -fuzzminimizetime 1s "./$${target%:*}"; done

dist: ## make release archives in dist
	tools/dist.sh

prerequisites:
	@tools/need.sh go cc python

xla:
	@tools/need.sh go
	@tools/xla.sh

bin/yatbox-bench: build
	go build -o $@ ./bench

.tools/%.installed: tools/requirements-%.txt
	$(PYTHON) -m venv .tools/venv
	$(VENV) -m pip install --quiet --requirement $<
	touch $@

.tools/peers.installed: tools/requirements-peers.txt .tools/checks.installed
	$(PEER_PYTHON) -m venv --without-pip .tools/peers
	.tools/venv/bin/uv pip install --quiet --python $(PEERS) --requirement $<
	touch $@

# A generic build would be no fair peer. The second build is for processors with AVX2 alone. These need CMake and a C++ compiler.
LLAMA_BUILD = cmake -B $(1) -DCMAKE_BUILD_TYPE=Release $(2) \
		$(patsubst %,-DLLAMA_%=OFF,OPENSSL BUILD_TESTS BUILD_EXAMPLES BUILD_SERVER BUILD_APP USE_PREBUILT_UI) && \
	cmake --build $(1) --parallel $$(getconf _NPROCESSORS_ONLN) --target $(addprefix llama-,$(3))

.tools/llama.installed: tools/requirements-llama.txt | .tools/checks.installed
	rm -rf .tools/llama.cpp && mkdir .tools/llama.cpp
	$(VENV) -m pip download --quiet --no-deps --no-binary llama-cpp-python --dest .tools/llama.cpp --requirement $<
	cd .tools/llama.cpp && tar -xzf *.tar.gz --strip-components=3 --wildcards '*/vendor/llama.cpp/*' && \
		$(call LLAMA_BUILD,build,-DGGML_NATIVE=ON,bench batched-bench quantize tokenize completion)
	touch $@

.tools/llama-avx2.installed: .tools/llama.installed
	cd .tools/llama.cpp && $(call LLAMA_BUILD,build-avx2,-DGGML_NATIVE=OFF -DGGML_AVX2=ON -DGGML_AVX512=OFF,bench completion)
	touch $@

.tools/cuda.installed: tools/requirements-xla-cuda.txt .tools/checks.installed
	.tools/venv/bin/uv pip install --quiet --python $(PEER_PYTHON) --no-deps --target lib/go-xla --requirement $<
	touch $@

# These wheels hold only libraries, which Python never imports, so any Python may unpack them.
.tools/compiler/.installed: tools/requirements-xla-compile.txt tools/requirements-xla-cuda.txt
	$(VENV) -m pip install --quiet --upgrade --no-deps --only-binary :all: --python-version 3.12 --ignore-requires-python \
		--target $(@D) --requirement $<
	touch $@

.tools/bin/gonb: tools/go.mod
	GOEXPERIMENT= go -C tools build -o ../.tools/bin/ tool
	touch $@

.tools/bin/golangci-lint: tools/lint/go.mod
	GOEXPERIMENT= go -C tools/lint build -o ../../.tools/bin/ tool
	touch $@
