# shellcheck shell=bash
# `on-demand.sh TOOL NAME ARGUMENTS` runs a program of a tool that is not in the image. The host fetches the tool at
# first need into the volume that all sandboxes read: see TOOLS in sandbox/services/programs.py.
# The caller's environment must arrive whole, so variables here are local.

# Prints the folder of the tool $1, or why there is none.
ask_host() {
    /usr/bin/python3 -I -S -c '
import sys
sys.path.append("/opt/hutch")
from worker.compose import ask
try:
    print(ask(action="fetch", names=sys.argv[1:]))
except OSError:
    sys.exit(f"{sys.argv[1]} is fetched only in a sandbox. In an image of your own, install it, as with apt-get.")
' "$1" </dev/null 2>&1
}

run() {
    local link=/scratch/tools/$1 system=$HOSTTYPE-linux-gnu folder options=()
    if [[ -d $link ]]; then
        folder=$(readlink "$link")
    elif folder=$(ask_host "$1"); then
        { mkdir -p "${link%/*}" && ln -sT "$folder" "$link"; } 2>/dev/null
    else
        # uv hides the output of a Python that fails, and would only say that it has found none.
        if [[ $(</proc/$PPID/comm) == uv ]]; then echo "$folder" >>/proc/$PPID/fd/2; fi
        echo "$folder" >&2
        exit 127
    fi
    case $2 in
        # It builds on the image's headers and libraries, which Debian keeps in folders named after the system.
        cc | c++ | cpp | gcc | g++) options=(--sysroot=/ -B "/usr/lib/$system" -idirafter "/usr/include/$system") ;;
    esac
    exec "$folder/bin/$2" "${options[@]}" "${@:3}"
}

run "$@"
