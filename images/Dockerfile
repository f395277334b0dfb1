# The sandbox of the Docker back end: Cowork's toolchain, without the agent, which is mounted at run time.
# Build it with `cowork image build`, which for Kubernetes adds the guest and the agent. It works on amd64 and arm64.
ARG BASE_IMAGE=ubuntu:22.04
FROM ${BASE_IMAGE}

# 0 installs nothing, for a base image that brings its own tools.
ARG COWORK_TOOLCHAIN=1
# 1 adds OCR, LibreOffice, OpenCV and the rest of what Cowork has.
ARG COWORK_FULL_PARITY=0
# `remote` gives the libraries of the cloud lane, for a base whose Python is 3.11.
ARG COWORK_LANE=local
ARG NODE_VERSION=22.22.3
ARG NODE_MIRROR=https://nodejs.org/dist

USER root
ENV LANG=C.UTF-8 \
    SHELL=/bin/bash \
    IS_SANDBOX=yes \
    PYTHONUNBUFFERED=1 \
    VM_IMAGE_BUILD=2 \
    NPM_CONFIG_PREFIX=/usr/local/lib/node_modules_global \
    NODE_PATH=/usr/local/lib/node_modules_global/lib/node_modules \
    PATH=/usr/local/lib/node_modules_global/bin:${PATH}

COPY install.sh packages.txt parts.json /usr/share/cowork/
RUN if [ "$COWORK_TOOLCHAIN" = 1 ]; then sh /usr/share/cowork/install.sh core; fi
RUN if [ "$COWORK_FULL_PARITY" = 1 ]; then sh /usr/share/cowork/install.sh full; fi
RUN id ubuntu >/dev/null 2>&1 || useradd --non-unique --uid 1000 --shell /bin/bash ubuntu

USER ubuntu
