# docker build --target pipeline -t oilcast .
# oilcast export model && docker build --target serving -t oilcast-model .

FROM python:3.14-slim-trixie AS base
ENV PYTHONUNBUFFERED=1 MLFLOW_DISABLE_TELEMETRY=true OMP_NUM_THREADS=1
RUN useradd --create-home --uid 1000 oilcast
# The package index of a CPU or CUDA build of PyTorch. Empty selects the build on pip's default index.
ARG TORCH_INDEX=""

# One champion behind MLflow's scoring server. It needs only the exported model's requirements.txt.
FROM base AS serving
ARG TORCH_INDEX
COPY --chown=oilcast model /model
RUN pip install --no-cache-dir ${TORCH_INDEX:+--extra-index-url "$TORCH_INDEX"} --requirement /model/requirements.txt
USER 1000
EXPOSE 5001
HEALTHCHECK --start-period=60s CMD ["python", "-c", "import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:5001/ping')"]
CMD ["mlflow", "models", "serve", "--model-uri", "/model", "--env-manager", "local", "--host", "0.0.0.0", "--port", "5001"]

# The whole product. Mount a workspace, or an empty volume, at /workspace.
# `oilcast serve --host 0.0.0.0` in this image needs the environment variable OILCAST_TOKEN.
FROM base AS pipeline
ARG TORCH_INDEX
ARG EXTRAS=""
# Debian keeps only the newest build of a package, so git is not pinned.
# A volume often belongs to another user (fsGroup, a bind mount), which git rejects without safe.directory.
# hadolint ignore=DL3008
RUN apt-get update && apt-get install --yes --no-install-recommends git && rm -rf /var/lib/apt/lists/* \
    && git config --system --add safe.directory /workspace \
    && git config --system --add safe.directory '/workspace/*'
COPY pyproject.toml constraints.txt README.md LICENSE /source/
COPY src /source/src
# hadolint ignore=DL3013
RUN pip install --no-cache-dir ${TORCH_INDEX:+--extra-index-url "$TORCH_INDEX"} --constraint /source/constraints.txt "/source${EXTRAS:+[$EXTRAS]}" \
    && install --directory --owner oilcast /workspace
USER 1000
WORKDIR /workspace
EXPOSE 5001
HEALTHCHECK CMD ["oilcast", "--help"]
CMD ["sh", "-c", "{ test -e dvc.yaml || oilcast init .; } && dvc repro && oilcast forecast"]
