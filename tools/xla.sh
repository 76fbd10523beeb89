#!/bin/sh
# Installs XLA's CPU plugin into lib/go-xla. Where it can't, it says so and
# succeeds, so that the Go backend is used; in CI that is a failure.
install() {
	if [ "$(uname -sm)" = "Linux x86_64" ]; then
		tools/need.sh cc python && "${PYTHON:-python3}" -m venv .tools/venv &&
			.tools/venv/bin/python -m pip install --quiet --upgrade --no-deps --require-hashes \
				--target lib/go-xla --requirement tools/requirements-xla-cpu.txt
	else
		tools/need.sh cc && go -C tools run ./getxla "$PWD/lib/go-xla"
	fi
}
[ -e lib/go-xla/.installed ] && exit 0
mkdir -p lib/go-xla
if install; then
	touch lib/go-xla/.installed
else
	echo "XLA's CPU plugin could not be installed; going on with the Go backend" >&2
	[ -z "${CI:-}" ]
fi
