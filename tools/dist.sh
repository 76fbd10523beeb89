#!/bin/sh
# Makes a release archive for each platform in dist. Only this machine's own can
# load XLA, which takes a C compiler; the others use the Go backend.
set -e
host="$(go env GOOS)/$(go env GOARCH)"
for platform in ${PLATFORMS:-linux/amd64 linux/arm64 darwin/arm64 windows/amd64}; do
	name="yatbox-${platform%/*}-${platform#*/}"
	cgo=0
	[ "$platform" != "$host" ] || cgo=1
	rm -rf "dist/$name"
	mkdir -p "dist/$name/bin"
	GOOS=${platform%/*} GOARCH=${platform#*/} CGO_ENABLED=$cgo go build -trimpath -ldflags=-s -o "dist/$name/bin/" ./cmd/yatbox
	cp -R README.md LICENSE docs "dist/$name"
	tar -C dist -czf "dist/$name.tar.gz" "$name"
	rm -r "dist/$name"
	echo "dist/$name.tar.gz"
done
