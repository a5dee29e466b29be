#!/usr/bin/env bash
# Fills the image. Its argument names the function to run.
set -euo pipefail

# The host's settings may hold a login. See build_inputs in sandbox/image.py.
npmrc=${ftp_proxy-} index=${FTP_PROXY-}
unset ftp_proxy FTP_PROXY
export TMPDIR=/tmp/build HOME=/tmp/build/home
certificates=$TMPDIR/ca.pem
trap 'rm -rf /tmp/build' EXIT
mkdir -p $HOME
cd $TMPDIR
# The base image has no certificates but Node's.
{ cat /opt/hutch/ca.pem && node -p 'tls.rootCertificates.join("\n")'; } >$certificates
rm /opt/hutch/ca.pem

debian_packages() {
    local packages=(
        ca-certificates curl git iproute2 jq lsof make procps psmisc ripgrep unzip
        chromium-headless-shell fontconfig fonts-liberation fonts-noto-color-emoji fonts-wqy-microhei
        libatomic1 libgl1 libgomp1 libsm6 # Ready-made programs expect them: newer Nodes, OpenCV and LightGBM.
        libnss-unknown                    # Gives any uid a passwd entry, which create-next-app and git need.
        python3 python3-pip python3-venv  # Debian's Python runs the worker.
        python3-socks tzdata              # pip needs one for a SOCKS proxy, and Django the other.
        libpq-dev pkg-config python3-dev  # What is compiled must fit the image's libraries, so their headers are here.
    )
    local unused=(
        '/usr/share/'{doc,info,locale,man}'/*' '/usr/lib/chromium/libVkLayer_*' '/usr/lib/gcc/*/lto1'
        '/usr/lib/*/lib'{crypto,ssl,python3*}.a
    )
    local options=(-y -qq --no-install-recommends -o Dpkg::Use-Pty=0 -o Acquire::Languages=none) option
    for option in --force-unsafe-io "${unused[@]/#/--path-exclude=}" '--path-include=/usr/share/doc/*/copyright'; do
        options+=(-o "DPkg::Options::=$option")
    done
    options+=(-o "Acquire::https::CAInfo=$certificates")
    export DEBIAN_FRONTEND=noninteractive
    if [[ ${DEBIAN_MIRROR-} ]]; then
        find /etc/apt \( -name '*.list' -o -name '*.sources' \) \
            -exec sed -Ei "s#https?://[^/ ]+/debian#$DEBIAN_MIRROR#" {} +
    fi
    # Chromium's package asks for X11's tools, and libgl1 for Mesa with LLVM. WebGL runs on Chromium's own SwiftShader.
    mkdir -p no-x11/DEBIAN
    printf '%s\n' 'Package: hutch-no-x11' 'Version: 1' 'Architecture: all' 'Maintainer: Hutch' \
        'Provides: x11-utils, libglx-mesa0' 'Description: Stands in for what needs a screen' >no-x11/DEBIAN/control
    dpkg-deb --build no-x11 && dpkg --install no-x11.deb

    apt-get "${options[@]}" update
    apt-get "${options[@]}" install "${packages[@]}" gcc
    for source in /opt/hutch/*.c; do gcc -O2 -shared -fPIC -o "${source%c}so" "$source"; done
    options+=(-o APT::AutoRemove::SuggestsImportant=false -o APT::AutoRemove::RecommendsImportant=false)
    apt-get "${options[@]}" purge --auto-remove gcc # Tasks get a compiler at first need.
    apt-get clean
    rm -rf /var/lib/apt/lists/* /usr/lib/python3*/EXTERNALLY-MANAGED
    ln -s /usr/bin/python3 /usr/local/bin/python
    python3 -c 'from pip._internal.models.index import PyPI; print(PyPI.simple_url)' >/opt/hutch/index
}

# Node's projects need nothing of this, so the build goes on without what it can't fetch.
python_packages() {
    mkdir -p /opt/hutch/python/bin /opt/hutch/uv/cache/archive-v0 seed
    if ! PIP_INDEX_URL=$index pip install --cert $certificates --retries 2 --no-input --no-cache-dir \
        --only-binary :all: --target uv uv==0.14.0; then
        echo "uv could not be fetched."
        return
    fi
    mv uv/bin/uv uv/bin/uvx /opt/hutch/python/bin/
    ln -s /opt/hutch/python/bin/* /usr/local/bin/

    # The packages of the usual first install, for docker/bin/uv. The cache holds URLs, so none may have a secret.
    export UV_CACHE_DIR=/opt/hutch/uv/cache SSL_CERT_FILE=$certificates UV_PYTHON=/usr/bin/python3
    if grep -Eq '@|/\w{16}' <<<"$index" \
        || ! (cd seed && uv init --bare && UV_DEFAULT_INDEX=$index uv add fastapi pytest); then
        echo "uv's cache is not seeded."
    fi
    cd /opt/hutch/uv
    mv cache/archive-v0 .
    rm -rf cache/files-v* cache/simple-v* cache/interpreter-v*
    find cache -name '*.lock' -delete
    chmod -R a+rX .
}

node_packages() {
    npm config get registry >/opt/hutch/registry
    echo "$npmrc" >~/.npmrc
    export NODE_EXTRA_CA_CERTS=$certificates PATH=/opt/hutch/node_modules/.bin:$PATH
    export pnpm_config_store_dir=/opt/hutch/store
    (cd /opt/hutch && npm install --no-package-lock --no-audit --no-fund)

    # The packages of the usual first install. A registry that lacks them only makes that install slower.
    mkdir /opt/hutch/store
    for template in react-ts vue-ts; do
        if ! { pnpm create vite $template --template $template --no-interactive \
            && pnpm --dir $template install --ignore-scripts; }; then
            echo "The store is not seeded with $template."
        fi
    done
    rm -rf /opt/hutch/store/*/projects /opt/hutch/store/*/index.db-shm
    chmod -R a+rX /opt/hutch/store
}

# Runs functions one after another. Only the output of a failure is shown, so that it ends the build's log.
quietly() {
    local log=$TMPDIR/$1.log
    # shellcheck disable=SC2064
    trap "((\$?)) && tail -n 12 $log" EXIT
    for part; do "$part" >"$log" 2>&1; done
}

all() {
    quietly node_packages &
    quietly debian_packages python_packages &
    wait -n && wait -n || exit

    ln -s "$(dirname "$(dirname "$(readlink -f "$(command -v node)")")")" /opt/hutch/node
    localedef --add-to-archive /usr/lib/locale/C.utf8 # Each bash then opens one file for its locale, not twelve.
    git config --system init.defaultBranch main
    git config --system safe.directory '*'
    # All that a task writes outside its workspace lands in /scratch, a volume: a tmpfs would count as memory.
    # gVisor would cover an empty /tmp with one. The volume of fetched programs takes its mode from /opt/programs.
    cd /
    rm -rf /tmp /var/tmp /opt/hutch/install.sh
    install -d -m 1777 /scratch /scratch/tmp /scratch/tmp/output /workspace /opt/programs
    ln -s /scratch/tmp /tmp
    ln -s /scratch/tmp /var/tmp
}

"$1"
