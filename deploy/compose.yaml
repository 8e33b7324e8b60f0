# A team's MLflow server, storage and Ray cluster on one host: see docs/sweeps.md.
# Secrets come from deploy/.env, which `python deploy/make_env.py` writes. Only two ports are published,
# both on the host's loopback.
name: oilcast

x-s3-keys: &s3-keys
  AWS_ACCESS_KEY_ID: ${S3_ACCESS_KEY:?run python deploy/make_env.py}
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?run python deploy/make_env.py}

x-s3-client: &s3-client
  <<: *s3-keys
  AWS_ENDPOINT_URL: http://s3:8333
  AWS_DEFAULT_REGION: us-east-1
  AWS_EC2_METADATA_DISABLED: "true"

x-ray-settings: &ray-settings
  RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?run python deploy/make_env.py}
  RAY_USAGE_STATS_ENABLED: "0"
  RAY_USAGE_STATS_REPORT_URL: http://127.0.0.1:9/  # Ray reports once even when usage stats are disabled

x-oilcast: &oilcast
  build:
    context: ..
    target: pipeline
    args:
      EXTRAS: team
      TORCH_INDEX: ${TORCH_INDEX:-}
  init: true
  restart: unless-stopped

x-ray: &ray
  <<: *oilcast
  shm_size: 1gb
  configs:
    - source: ray-bootstrap
      target: /home/oilcast/ray_bootstrap_config.yaml

x-ray-worker: &ray-worker
  <<: *ray
  command: ray start --block --address=ray-head:6379 --object-store-memory=500000000
    --num-cpus=${WORKER_CPUS:-2}
  environment: *ray-settings
  networks: [services]
  depends_on:
    ray-head: {condition: service_healthy}

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: mlflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run python deploy/make_env.py}
    volumes: [postgres:/var/lib/postgresql/data]
    networks: [database]
    healthcheck:
      test: pg_isready --host=127.0.0.1 --username=mlflow
      interval: 5s
      retries: 20

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    # Only the S3 gateway checks keys, so the other components listen only inside the container.
    command: server -dir=/data -ip=127.0.0.1 -volume.max=0 -master.volumeSizeLimitMB=1024
      -s3 -s3.ip.bind=0.0.0.0 -s3.port.iceberg=0
    environment:
      <<: *s3-keys
      WEED_JWT_FILER_SIGNING_KEY: ${S3_SIGNING_KEY:?run python deploy/make_env.py}
    ports: ["127.0.0.1:8333:8333"]
    volumes: [s3:/data]
    networks: [services]

  buckets:
    <<: *oilcast
    restart: on-failure
    command:
      - python
      - -c
      - |
        import boto3
        s3 = boto3.client("s3")
        for name in {"mlflow", "dvc"} - {bucket["Name"] for bucket in s3.list_buckets()["Buckets"]}:
            s3.create_bucket(Bucket=name)
    environment:
      <<: *s3-client
      AWS_MAX_ATTEMPTS: "12"  # until the storage is up
    networks: [services]
    depends_on: [s3]

  mlflow:
    <<: *oilcast
    command: mlflow server --host=0.0.0.0 --port=5000 --workers=2 --artifacts-destination=s3://mlflow
      --allowed-hosts=mlflow:5000,localhost:*,127.0.0.1:*
    environment:
      <<: *s3-client
      MLFLOW_BACKEND_STORE_URI: postgresql+psycopg2://mlflow:${POSTGRES_PASSWORD:?}@postgres/mlflow
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
      MLFLOW_MODEL_CATALOG_URI: ""
    ports: ["127.0.0.1:5000:5000"]
    networks: [services, database]
    depends_on:
      postgres: {condition: service_healthy}
      buckets: {condition: service_completed_successfully}
    healthcheck:
      test: [CMD, python, -c, "import httpx; httpx.get('http://127.0.0.1:5000/health').raise_for_status()"]
      interval: 10s
      start_period: 60s

  # Commands run here: docker compose exec ray-head oilcast tune
  ray-head:
    <<: *ray
    command: ray start --block --head --port=6379 --object-store-memory=500000000 --num-cpus=0
      --include-dashboard=false
    environment:
      <<: [*ray-settings, *s3-client]
      RAY_ADDRESS: ray-head:6379
      MLFLOW_TRACKING_URI: http://mlflow:5000
    volumes: ["${WORKSPACE:-workspace}:/workspace"]
    networks: [services]
    depends_on:
      mlflow: {condition: service_healthy}
    healthcheck:
      test: [CMD, python, -c, "import socket; socket.create_connection(('ray-head', 6379), 3)"]
      interval: 10s
      start_period: 30s

  ray-worker:
    <<: *ray-worker
    deploy:
      replicas: ${WORKERS:-2}

  # docker compose --profile gpu up
  ray-gpu-worker:
    <<: *ray-worker
    profiles: [gpu]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]

configs:
  # Without this file Ray probes cloud metadata addresses.
  ray-bootstrap:
    content: "{}"

networks:
  services: {}
  database: {internal: true}

volumes:
  postgres: {}
  s3: {}
  workspace: {}
