#!/bin/sh
# Names every missing prerequisite among the arguments: go, cc, python.
status=0
missing() {
	echo "missing: $1" >&2
	status=1
}
for tool in "$@"; do
	case $tool in
	go) command -v go >/dev/null || missing "Go (https://go.dev/dl); any version from 1.21 fetches the one that yatbox needs" ;;
	cc) command -v "${CC:-cc}" >/dev/null || missing "a C compiler (on Debian: apt install build-essential; on macOS: xcode-select --install)" ;;
	python) "${PYTHON:-python3}" -c 'import ensurepip, sys, venv; sys.exit(sys.version_info < (3, 11))' 2>/dev/null ||
		missing "Python 3.11 or later with venv (on Debian: apt install python3-venv)" ;;
	esac
done
exit $status
