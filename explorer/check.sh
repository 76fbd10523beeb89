#!/usr/bin/env bash
# Type-checks the explorer's page against the server's API, lints it, and tests it in Chromium. It needs Node 20.19 or later.
# `check.sh lint` or `check.sh test` does one of the two. $YATBOX names a binary to use, in place of building one.
set -euo pipefail
cd "$(dirname "$0")"
part=${1:-all}

[ node_modules/.package-lock.json -nt package-lock.json ] || npm ci --no-audit --no-fund --ignore-scripts --loglevel error
if [ -z "${YATBOX:-}" ]; then
	export YATBOX=$PWD/../bin/yatbox
	go build -o "$YATBOX" ../cmd/yatbox
fi
[ "$part" = test ] || npm run --silent lint
[ "$part" = lint ] && exit

if [ -z "${CHROMIUM:-}" ] && ! command -v chromium >/dev/null; then
	if [ "${CI:-}" != true ]; then
		echo "the page's tests need Chromium: install it, or set CHROMIUM to its path" >&2
		exit 1
	fi
	apt-get update -qq
	DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends chromium fonts-dejavu-core >/dev/null
fi
export CHROMIUM=${CHROMIUM:-$(command -v chromium)}
npm test --silent
