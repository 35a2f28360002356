# A Ray cluster and MLflow on one machine. docs/cluster.md shows its use.
name: vit-search

x-node: &node
  image: vit-search:local
  pull_policy: never # the mlflow service builds it
  init: true
  shm_size: 8gb # holds Ray's object store
  volumes: [shared:/shared]
  environment:
    RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?set it to the output of openssl rand -hex 32}
    MLFLOW_TRACKING_URI: http://mlflow:5000
    XDG_CACHE_HOME: /shared/cache

services:
  postgres:
    image: postgres:15
    environment:
      POSTGRES_USER: mlflow
      POSTGRES_PASSWORD: &password ${POSTGRES_PASSWORD:?set it to a password, and keep that}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=mlflow]
      interval: 2s
      retries: 60

  mlflow:
    image: vit-search:local
    pull_policy: build
    build: {context: .., dockerfile: docker/Dockerfile}
    init: true
    command:
      - mlflow
      - server
      - --host=0.0.0.0
      - --port=5000
      - --workers=1
      - --backend-store-uri=postgresql://mlflow@postgres/mlflow
      - --artifacts-destination=/artifacts
      - --allowed-hosts=mlflow:5000,localhost:*,127.0.0.1:* # replaces the defaults, which lack the first
    environment:
      PGPASSWORD: *password
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
    volumes: [artifacts:/artifacts]
    ports: ["127.0.0.1:5000:5000"]
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://localhost:5000/health')"]
      interval: 5s
      retries: 60

  head:
    <<: *node
    command: [ray, start, --block, --head, --num-cpus=0, --num-gpus=0, --dashboard-host=0.0.0.0]
    ports: ["127.0.0.1:8265:8265"]
    depends_on:
      mlflow: {condition: service_healthy}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://localhost:8265/api/gcs_healthz')"]
      interval: 5s
      retries: 60

  worker:
    <<: *node
    command: [ray, start, --block, --address=head:6379]
    restart: on-failure
    depends_on:
      head: {condition: service_healthy}

volumes:
  postgres:
  artifacts:
  shared:
