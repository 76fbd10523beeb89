#!/usr/bin/env bash
# Type-checks the explorer's page against the server's API, lints it, and tests it in real browsers.
# It needs Node 20.19 or later, and Chromium or Firefox.
#
#   check.sh                     does it all
#   check.sh lint                stops before the tests
#   check.sh test [ARGUMENT...]  only tests; the arguments, such as browser/chat.test.js, go to `node --test`
#
#   YATBOX             a binary to use, in place of building one
#   YATBOX_BROWSERS    "chromium", "firefox" or both; by default each that is installed, and in CI only Chromium
#   CHROMIUM, FIREFOX  where a browser is, if it is not on the PATH
set -euo pipefail
cd "$(dirname "$0")"
part=${1:-all}
shift || true
fail() { echo "$1" >&2 && exit 1; }
case $part in all | lint | test) ;; *) fail "check.sh takes lint, test or nothing, and not $part" ;; esac

[ node_modules/.package-lock.json -nt package-lock.json ] ||
	npm ci --no-audit --no-fund --ignore-scripts --loglevel error
if [ -z "${YATBOX:-}" ]; then
	export YATBOX=$PWD/../bin/yatbox
	GOTOOLCHAIN=go1.27.3 GOEXPERIMENT=simd go build -o "$YATBOX" ../cmd/yatbox
fi
[ "$part" = test ] || npm run --silent lint
[ "$part" != lint ] || exit 0

if [ "${CI:-}" = true ]; then
	YATBOX_BROWSERS=${YATBOX_BROWSERS:-chromium}
	if [ -z "${CHROMIUM:-}" ] && ! command -v chromium >/dev/null; then
		apt-get update -qq
		DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends chromium fonts-dejavu-core >/dev/null
	fi
fi
CHROMIUM=${CHROMIUM:-$(command -v chromium || true)}
FIREFOX=${FIREFOX:-$(command -v firefox-esr || command -v firefox || true)}
export CHROMIUM FIREFOX
read -ra browsers <<<"${YATBOX_BROWSERS:-${CHROMIUM:+chromium} ${FIREFOX:+firefox}}"
[ ${#browsers[@]} -gt 0 ] || fail "the page's tests need Chromium or Firefox: install one, or set CHROMIUM or FIREFOX"

[ $# -gt 0 ] || set -- browser/*.test.js
for browser in "${browsers[@]}"; do
	case $browser in
	chromium) [ -n "$CHROMIUM" ] || fail "Chromium is not installed: install it, or set CHROMIUM to its path" ;;
	firefox) [ -n "$FIREFOX" ] || fail "Firefox is not installed: install it, or set FIREFOX to its path" ;;
	*) fail "YATBOX_BROWSERS takes chromium and firefox, and not $browser" ;;
	esac
	echo "== the page in $browser"
	YATBOX_BROWSER=$browser node --test --test-concurrency=1 --test-reporter=spec "$@"
done
