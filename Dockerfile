# The image that the files from `trainyard deploy` name. It only runs scripts/build, as the README
# does. docs/deploy.md says which variant has been built.
ARG BASE=nvidia/cuda:13.0.2-devel-ubuntu24.04
FROM ${BASE}

# GitLab's nightly job keeps its history with curl, and nightly.time_zone needs tzdata.
RUN apt-get update && DEBIAN_FRONTEND=noninteractive \
    apt-get install --yes --no-install-recommends ca-certificates curl tzdata

# OFF is for a BASE without the CUDA toolkit.
ARG CUDA=ON
ARG CUDAARCHS
ENV TRAINYARD_CACHE=/opt/trainyard/cache
COPY . /opt/trainyard
RUN TRAINYARD_CMAKE_OPTIONS="-DTRAINYARD_CUDA=${CUDA} -DTRAINYARD_TESTS=OFF" /opt/trainyard/scripts/build \
    && ln -s /opt/trainyard/build/trainyard /usr/local/bin/trainyard \
    && install -d -o 1000 -g 1000 /workspace

USER 1000:1000
WORKDIR /workspace
CMD ["trainyard", "--help"]
