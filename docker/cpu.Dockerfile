# From the repository's root: docker build -f docker/cpu.Dockerfile -t csg-torch:cpu .

FROM python:3.12-slim-bookworm AS build
ARG TORCH=2.14.1
ARG TORCHVISION=0.29.1
RUN python -m venv /opt/csg
ENV PATH=/opt/csg/bin:$PATH
# The wheels on PyPI bring several gigabytes of CUDA libraries.
RUN pip install --no-cache-dir --index-url https://download.pytorch.org/whl/cpu \
    "torch==${TORCH}" "torchvision==${TORCHVISION}"
WORKDIR /src
COPY . .
RUN pip install --no-cache-dir '/src[faiss,timm]'

FROM python:3.12-slim-bookworm
COPY --from=build /opt/csg /opt/csg
# Caches go under /tmp, which any `docker run --user` can write to.
ENV PATH=/opt/csg/bin:$PATH HOME=/tmp USER=csg
RUN useradd --uid 10001 --no-create-home csg && install -d -o csg -g csg /work
USER 10001
WORKDIR /work
ENTRYPOINT ["csg"]
CMD ["--help"]
