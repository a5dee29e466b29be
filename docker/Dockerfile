# Built by sandbox/image.py, which adds worker/ and the host's settings (build_inputs.py) to the context.
# The classic builder runs this, so it uses no BuildKit syntax.
ARG BASE_IMAGE=node:24-bookworm-slim
# This is "mirrored" if the user has a Debian mirror.
ARG DEBIAN_BASE=${BASE_IMAGE}

# A stage of its own keeps the host's files out of the final image. They hold no secret: see build_inputs.py.
FROM ${BASE_IMAGE} AS packages
COPY host/ /host/
COPY package.json /opt/hutch/
RUN cd /opt/hutch \
    && NODE_EXTRA_CA_CERTS=/host/ca.pem npm install --userconfig /host/npmrc --no-package-lock --no-audit --no-fund
# The packages of the usual first install. A registry that lacks them only makes that install slower.
RUN export NODE_EXTRA_CA_CERTS=/host/ca.pem PATH="/opt/hutch/node_modules/.bin:$PATH" \
        pnpm_config_store_dir=/opt/hutch/store \
    && cp /host/npmrc ~/.npmrc && mkdir /opt/hutch/store /seed && cd /seed \
    && for template in react-ts vue-ts; do \
        pnpm create vite $template --template $template --no-interactive \
            && pnpm --dir $template install --ignore-scripts || echo "The store is not seeded with $template."; \
    done \
    && rm -rf /opt/hutch/store/*/projects /opt/hutch/store/*/index.db-shm && chmod -R a+rX /opt/hutch/store

# The base image has no certificates for a mirror on HTTPS, so apt gets Node's and the host's until it has its own.
FROM ${BASE_IMAGE} AS mirrored
ARG DEBIAN_MIRROR
COPY host/ca.pem /host/
RUN node -p '"\n" + tls.rootCertificates.join("\n")' >> /host/ca.pem \
    && echo 'Acquire::https::CAInfo "/host/ca.pem";' > /etc/apt/apt.conf.d/host-ca \
    && find /etc/apt -name '*.list' -o -name '*.sources' | xargs sed -Ei "s#https?://[^/ ]+/debian#$DEBIAN_MIRROR#"

FROM ${DEBIAN_BASE} AS debian
# libnss-unknown gives any uid a passwd entry, which create-next-app and git need.
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        ca-certificates chromium-headless-shell curl fonts-liberation fonts-noto-color-emoji fonts-wqy-microhei \
        g++ git iproute2 jq libnss-unknown lsof make procps psmisc python3 ripgrep unzip \
    && rm -rf /var/lib/apt/lists/*
# pip needs python3-socks for a SOCKS proxy. psycopg2 has no wheels, and is built against libpq-dev.
# Django needs tzdata.
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        libpq-dev pkg-config python3-dev python3-pip python3-socks python3-venv tzdata \
    && rm -rf /var/lib/apt/lists/* /usr/lib/python3*/EXTERNALLY-MANAGED

# Node's projects need nothing of this stage, so the build goes on without what it can't fetch.
FROM debian AS python
COPY host/ca.pem host-python/index /build/
RUN cat /etc/ssl/certs/ca-certificates.crt >> /build/ca.pem && mkdir -p /opt/hutch/python/bin \
    && for package in uv==0.14.0 py-rattler==0.30.0; do \
        PIP_INDEX_URL=$(sed "s#//LOGIN@#//$FTP_PROXY@#" /build/index) pip install --cert /build/ca.pem --retries 2 \
            --no-input --no-cache-dir --only-binary :all: --target /build/${package%==*} $package \
            || echo "$package could not be fetched."; \
    done \
    && if [ -d /build/uv/bin ]; then cp /build/uv/bin/uv /build/uv/bin/uvx /opt/hutch/python/bin/; fi
# The root is read-only at run time, so the standard library is compiled here.
RUN cd /opt/hutch/python && for version in 3.14 3.12 3.13; do \
        SSL_CERT_FILE=/build/ca.pem PYTHONPATH=/build/py-rattler \
            timeout 240 python3 -c "import asyncio, rattler; packages = asyncio.run(rattler.solve( \
                ['conda-forge'], ['python $version.*'], virtual_packages=rattler.VirtualPackage.detect())); \
                asyncio.run(rattler.install(packages, '$PWD/$version', show_progress=False))" \
            || { rm -rf $version; echo "Python $version could not be fetched."; break; }; \
        rm -rf $version/conda-meta $version/share/man $version/share/doc $version/lib/python$version/idlelib; \
        strip --strip-debug $version/bin/python$version $version/lib/libpython$version.so.* \
            $version/lib/python$version/lib-dynload/*.so; \
        $version/bin/python$version -m compileall -qq -j0 $version/lib/python$version; \
        ln -s ../$version/bin/python$version bin/; \
    done && chmod -R a+rX .
# The packages of the usual first install, for docker/bin/uv. The cache holds URLs, so none may have a secret.
RUN mkdir -p /opt/hutch/uv/cache/archive-v0 /seed && cd /seed \
    && export PATH="/opt/hutch/python/bin:$PATH" UV_CACHE_DIR=/opt/hutch/uv/cache SSL_CERT_FILE=/build/ca.pem \
        UV_PYTHON=/usr/bin/python3 UV_DEFAULT_INDEX="$(cat /build/index)" \
    && { ! grep -Eq '@|/\w{16}' /build/index && uv init --bare && uv add fastapi pytest \
        || echo "uv's cache is not seeded."; } \
    && cd /opt/hutch/uv && mv cache/archive-v0 . \
    && rm -rf cache/files-v* cache/simple-v* cache/interpreter-v* && find cache -name '*.lock' -delete

FROM debian
COPY --from=python /opt/hutch/python /opt/hutch/python
# python3 stays Debian's, which runs the worker.
RUN find /opt/hutch/python/bin -mindepth 1 -exec ln -s {} /usr/local/bin/ ';' \
    && ln -s /usr/bin/python3 /usr/local/bin/python \
    && python3 -c 'from pip._internal.models.index import PyPI; print(PyPI.simple_url)' > /opt/hutch/index
COPY --from=packages /opt/hutch /opt/hutch
# All that a task writes outside its workspace lands in /scratch, a volume: a tmpfs would count as memory.
# gVisor would cover an empty /tmp with one.
RUN ln -s "$(dirname "$(dirname "$(readlink -f "$(command -v node)")")")" /opt/hutch/node \
    && npm config get registry > /opt/hutch/registry \
    && git config --system init.defaultBranch main \
    && git config --system safe.directory '*' \
    && rm -rf /tmp /var/tmp /host /etc/apt/apt.conf.d/host-ca \
    && install -d -m 1777 /scratch /scratch/tmp /scratch/tmp/output /workspace \
    && ln -s /scratch/tmp /tmp && ln -s /scratch/tmp /var/tmp
COPY --from=python /opt/hutch/uv /opt/hutch/uv
RUN { uv venv --cache-dir /opt/hutch/uv/cache /scratch/venv || true; } && rm -rf /scratch/venv \
    && chmod -R a+rX /opt/hutch/uv/cache
COPY bin/ /opt/hutch/bin/
# What pip and uv install for the user comes last, so that it can't replace the worker's python3.
ENV PATH=/opt/hutch/bin:$PATH:/scratch/bin:/scratch/home/.local/bin
# The volume of the services' programs takes its mode from /opt/programs.
RUN chmod -R 755 /opt/hutch/bin && install -d -m 1777 /opt/programs && echo "PATH=$PATH" > /etc/profile.d/path.sh
COPY clock.c /opt/hutch/
RUN gcc -O2 -shared -fPIC -o /opt/hutch/clock.so /opt/hutch/clock.c
COPY worker/ /opt/hutch/worker/
RUN python3 -m compileall -q /opt/hutch/worker
WORKDIR /workspace
