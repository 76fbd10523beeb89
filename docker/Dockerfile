# From the checkout's root: docker build -f docker/Dockerfile --target cpu -t yatbox:cpu .
# The base is any Debian 12 with Go 1.21 or later; the go command fetches the pinned toolchain.
ARG BASE=golang:1.27-bookworm

FROM ${BASE} AS cpu
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates gcc libc6-dev make python3-venv tini \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --create-home --uid 1000 yatbox \
 && install -d -o yatbox -g yatbox /opt/yatbox /data
USER yatbox
ENV HOME=/home/yatbox GOPATH=/home/yatbox/go GOTOOLCHAIN=go1.27.3 GOEXPERIMENT=simd \
    PATH=/opt/yatbox/bin:/usr/local/go/bin:/usr/local/bin:/usr/bin:/bin \
    JUPYTER_DATA_DIR=/opt/yatbox/.tools/jupyter \
    YATBOX_CACHE=/data/.cache/yatbox HF_HOME=/data/.cache/huggingface
WORKDIR /opt/yatbox
COPY --chown=yatbox:yatbox . .
# CI=true makes a missing XLA plugin an error. The tools' own build cache is dropped, and the cells' is kept.
RUN GOCACHE=/tmp/tools make .tools/bin/gonb && rm -rf /tmp/tools \
 && CI=true PIP_NO_CACHE_DIR=1 make setup build
WORKDIR /data
VOLUME /data
EXPOSE 8888 8642
ENTRYPOINT ["tini", "--", "/opt/yatbox/docker/start.sh"]

FROM cpu AS cuda
# These wheels hold only libraries, which Python never imports, so any Python may unpack them.
RUN /opt/yatbox/.tools/venv/bin/python -m pip install --no-cache-dir --no-deps --only-binary :all: \
    --python-version 3.12 --ignore-requires-python \
    --target /opt/yatbox/lib/go-xla --requirement /opt/yatbox/tools/requirements-xla-cuda.txt
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility
