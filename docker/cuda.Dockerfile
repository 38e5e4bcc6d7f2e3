# From the repository's root: docker build -f docker/cuda.Dockerfile -t csg-torch:cuda .
#
# The image holds FAISS, tsnecuda and CuPy. tsnecuda links against libfaiss.so, and a process can load only one library
# of that name, so both are compiled against one FAISS: the release that tsnecuda's authors pair with CUDA 13.
# `--target wheels` compiles nothing, and has FAISS and CuPy but no tsnecuda.

ARG CUDA=13.0.1

FROM nvidia/cuda:${CUDA}-runtime-ubuntu24.04 AS base
ARG TORCH=2.14.1
ARG TORCHVISION=0.29.1
# Triton compiles its launcher at run time, with gcc and Python's headers. Ubuntu drops superseded versions.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends gcc libc6-dev libgomp1 libopenblas0 python3-dev python3-venv \
    && rm -rf /var/lib/apt/lists/* \
    && python3 -m venv /opt/csg \
    && useradd --uid 10001 --no-create-home csg \
    && install -d -o csg -g csg /work
# Caches go under /tmp, which any `docker run --user` can write to.
ENV PATH=/opt/csg/bin:$PATH HOME=/tmp USER=csg
RUN pip install --no-cache-dir "torch==${TORCH}" "torchvision==${TORCHVISION}"
WORKDIR /src
COPY . .
RUN pip install --no-cache-dir '/src[cupy,timm]'
ENTRYPOINT ["csg"]
CMD ["--help"]

FROM base AS wheels
RUN pip install --no-cache-dir '/src[faiss-gpu]'
USER 10001
WORKDIR /work

FROM nvidia/cuda:${CUDA}-devel-ubuntu24.04 AS compiled
ARG FAISS=v1.11.0
ARG TSNECUDA=4.0.1
ARG ARCHITECTURES="75;80;86;89;90"
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        build-essential ca-certificates cmake git libopenblas-dev python3-dev python3-venv swig \
    && rm -rf /var/lib/apt/lists/* \
    && python3 -m venv /opt/build
ENV PATH=/opt/build/bin:$PATH
# Ubuntu's NumPy is of version 1, and modules compiled against it do not load under version 2.
RUN pip install --no-cache-dir 'numpy==2.2.*' \
    && git clone --depth 1 --branch "${FAISS}" https://github.com/facebookresearch/faiss.git /faiss \
    && cmake -S /faiss -B /faiss/build -DCMAKE_BUILD_TYPE=Release -DCMAKE_CUDA_ARCHITECTURES="${ARCHITECTURES}" \
        -DBUILD_SHARED_LIBS=ON -DBUILD_TESTING=OFF -DFAISS_ENABLE_EXTRAS=OFF -DFAISS_ENABLE_GPU=ON \
        -DFAISS_ENABLE_MKL=OFF -DPython_EXECUTABLE=/opt/build/bin/python \
    && cmake --build /faiss/build --target faiss swigfaiss --parallel "$(nproc)" \
    && cmake --install /faiss/build \
    && pip wheel --no-cache-dir --no-deps --wheel-dir /wheels /faiss/build/faiss/python
RUN git clone --depth 1 --branch "${TSNECUDA}" https://github.com/CannyLab/tsne-cuda.git /tsnecuda \
    && cmake -S /tsnecuda -B /tsnecuda/build -DCMAKE_BUILD_TYPE=Release -DCMAKE_CUDA_ARCHITECTURES="${ARCHITECTURES}" \
    && cmake --build /tsnecuda/build --parallel "$(nproc)" \
    && pip wheel --no-cache-dir --no-deps --wheel-dir /wheels /tsnecuda/build/python

FROM base AS full
COPY --from=compiled /usr/local/lib/libfaiss.so /faiss/build/faiss/python/libfaiss_python_callbacks.so /usr/local/lib/
COPY --from=compiled /wheels /wheels
# Loading both needs no GPU, so a mismatch fails the build.
RUN ldconfig \
    && pip install --no-cache-dir /wheels/*.whl \
    && python -c "import torch, faiss, tsnecuda; faiss.StandardGpuResources; tsnecuda.TSNE()"
USER 10001
WORKDIR /work
