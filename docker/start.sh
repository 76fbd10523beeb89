#!/bin/sh
# Starts JupyterLab on the volume, or with `serve [FLAG...]` the explorer, or runs the given command there.
set -e
# A notebook that is already on the volume is the user's, and stays as it is.
for file in /opt/yatbox/notebooks/*.ipynb /opt/yatbox/notebooks/*.json*; do
	[ -e "/data/${file##*/}" ] || cp "$file" /data/
done
# A published port does not reach the container's own loopback.
[ "${1:-}" != serve ] || exec yatbox "$@" --listen 0.0.0.0
[ $# -eq 0 ] || exec "$@"
yatbox doctor
# JupyterLab's root is laid out as a checkout is, so that links between the notebooks and the docs can be followed.
root=$(mktemp -d)
ln -s /data "$root/notebooks"
ln -s /opt/yatbox/docs /opt/yatbox/*.md /opt/yatbox/LICENSE "$root"
chmod a-w "$root" # A file saved here would go with the container.
exec /opt/yatbox/.tools/venv/bin/python -m jupyterlab --ip=0.0.0.0 --port=8888 --no-browser \
	--ServerApp.root_dir="$root" --FileContentsManager.preferred_dir=notebooks
