# shellcheck shell=bash

# Sandboxes can't write here, so the standard library is compiled now. Some of its own tests are not meant to compile.
seed() {
    "$BIN/python$SERIES" -I -m compileall -qq -j0 "$PREFIX/lib/python$SERIES" || true
}
