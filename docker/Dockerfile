# From the repository's root: docker build -f docker/Dockerfile -t vit-search:local .
FROM python:3.14-slim-bookworm

# Triton compiles its launchers as it runs. CUDA itself comes with torch.
RUN apt-get update \
    && apt-get install -y --no-install-recommends gcc libc6-dev \
    && rm -rf /var/lib/apt/lists/*

# Dependencies first, so that a change of the source rebuilds only the small layers after them.
# psycopg serves postgresql://, and psycopg2 serves postgresql+psycopg2://.
WORKDIR /opt/vit-search
COPY pyproject.toml .
RUN python -c "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['dependencies'], sep='\n')" > requirements.txt \
    && pip install --no-cache-dir -r requirements.txt 'ray[default]' 'psycopg[binary]' psycopg2-binary

COPY README.md .
COPY vit vit
COPY search_spaces search_spaces
COPY pipeline pipeline
RUN pip install --no-cache-dir --no-deps .

# Unless its home holds this file, a Ray head asks cloud metadata addresses where it runs.
RUN useradd --create-home --uid 1000 vit \
    && echo '{}' > /home/vit/ray_bootstrap_config.yaml \
    && install -d -o vit -g vit /shared /artifacts

# Some Kubernetes hosts mount the GPU's driver under /usr/local/nvidia.
ENV HOME=/home/vit \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64 \
    MLFLOW_DISABLE_TELEMETRY=true \
    RAY_AUTH_MODE=token \
    RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=none
USER 1000:1000
WORKDIR /shared
CMD ["python", "-m", "pipeline"]
