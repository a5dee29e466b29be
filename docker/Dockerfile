# Built by sandbox/image.py, which adds worker/ and the host's certificates to the context.
# The classic builder runs this, so it uses no BuildKit syntax.
ARG BASE_IMAGE=node:24-bookworm-slim
FROM ${BASE_IMAGE}
ARG DEBIAN_MIRROR
COPY ca.pem install.sh package.json *.c /opt/hutch/
# One step, as the builder runs steps and stages in turn, and copies each one's files once more.
RUN bash /opt/hutch/install.sh all

# What is fetched at first need gives way to a program that a user's image adds.
# What pip and uv install for the user comes last, so that it can't replace the worker's python3.
ENV PATH=/opt/hutch/bin:$PATH:/opt/hutch/tools/gcc:\
/opt/hutch/tools/python3.12:/opt/hutch/tools/python3.13:/opt/hutch/tools/python3.14:/scratch/bin:/scratch/home/.local/bin
COPY bin/ /opt/hutch/bin/
COPY worker/ /opt/hutch/worker/
# The caches of the fonts and of uv's Python are made here: they go by times that change when a layer is stored.
RUN chmod -R 755 /opt/hutch/bin && /opt/hutch/bin/lib/write-launchers \
    && echo "PATH=$PATH" > /etc/profile.d/path.sh && python3 -m compileall -q /opt/hutch/worker && fc-cache -s \
    && { /opt/hutch/python/bin/uv venv --cache-dir /opt/hutch/uv/cache /scratch/venv || true; } \
    && rm -rf /scratch/venv && chmod -R a+rX /opt/hutch/uv/cache
WORKDIR /workspace
