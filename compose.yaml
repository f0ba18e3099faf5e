# Tradewind on PostgreSQL, Redis and Celery. No password is written here: the first start makes them all.
#
#     docker compose up --build --detach
#     docker compose logs init      # the password of `admin`, for http://localhost:8080
name: tradewind

x-worker-settings: &worker-settings
  TRADEWIND__CORE__EXECUTOR: CeleryExecutor
  TRADEWIND__CORE__EXECUTION_API_SERVER_URL: http://webserver:8080/execution/
  TRADEWIND__CELERY__BROKER_URL_CMD: cat /secrets/broker/url

x-dags: &dags ${DAGS_FOLDER:-./examples}:/opt/tradewind/dags:ro

x-site: &site
  build: .
  restart: unless-stopped
  environment:
    <<: *worker-settings
    TRADEWIND__CORE__FERNET_KEY_CMD: cat /secrets/site/fernet-key
    TRADEWIND__DATABASE__SQL_ALCHEMY_CONN_CMD: cat /secrets/site/database-url
  volumes:
    - *dags
    - logs:/opt/tradewind/logs
    - site-secrets:/secrets/site:ro
    - broker-secrets:/secrets/broker:ro
  depends_on:
    init: { condition: service_completed_successfully }

services:
  secrets:
    build: .
    command: [python, /usr/local/bin/make_secrets.py, /secrets]
    volumes:
      - site-secrets:/secrets/site
      - broker-secrets:/secrets/broker

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: tradewind
      POSTGRES_PASSWORD_FILE: /secrets/site/database-password
    volumes:
      - database:/var/lib/postgresql/data
      - site-secrets:/secrets/site:ro
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, tradewind]
      interval: 2s
      retries: 30
    depends_on:
      secrets: { condition: service_completed_successfully }

  # It stores nothing: the scheduler sends again whatever it loses.
  redis:
    image: redis:7
    restart: unless-stopped
    command: [sh, -c, 'exec docker-entrypoint.sh redis-server --save "" --requirepass "$$(cat /secrets/broker/password)"']
    volumes:
      - broker-secrets:/secrets/broker:ro
    depends_on:
      secrets: { condition: service_completed_successfully }

  init:
    <<: *site
    restart: "no"
    command: [sh, -c, tradewind db migrate && tradewind users create -u admin -r Admin --use-random-password]
    depends_on:
      postgres: { condition: service_healthy }

  scheduler:
    <<: *site
    command: [tradewind, scheduler]
    healthcheck:
      test: [CMD, tradewind, jobs, check]

  webserver:
    <<: *site
    command: [tradewind, webserver, --hostname, 0.0.0.0]
    ports:
      - 127.0.0.1:${PORT:-8080}:8080
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8080/health')"]

  # A worker holds neither the database's password nor the key.
  worker:
    build: .
    restart: unless-stopped
    command: [tradewind, celery, worker]
    environment: *worker-settings
    volumes:
      - *dags
      - broker-secrets:/secrets/broker:ro
    deploy:
      replicas: 2
    stop_grace_period: 10m # for its running tasks to finish
    depends_on:
      redis: { condition: service_started }

volumes:
  database:
  logs:
  site-secrets:
  broker-secrets:
