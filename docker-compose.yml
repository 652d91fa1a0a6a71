# A fleet on one host. Set REAME_ARCA_PASSWORD and REAME_SERVER_API_KEY, here or in .env, then:
#   docker compose up --build --scale worker=2
x-reame: &reame
  image: reame
  restart: unless-stopped
  init: true
  # SIGTERM lets the requests in hand finish.
  stop_grace_period: 2m

x-password: &password
  REAME_ARCA_PASSWORD: ${REAME_ARCA_PASSWORD:?choose a password for ARCA}

x-after-arca: &after-arca
  arca:
    condition: service_healthy

services:
  arca:
    <<: *reame
    build: .
    command: arca --host 0.0.0.0 --port 6420
    environment: *password
    volumes:
      - arca:/data
    healthcheck:
      test: ["CMD", "python", "-c", "import os, redis; redis.Redis('127.0.0.1', 6420, password=os.environ['REAME_ARCA_PASSWORD']).ping()"]
      interval: 15s

  gateway:
    <<: *reame
    pull_policy: never
    command: gateway --arca arca:6420 --host 0.0.0.0 --port 8080
    environment:
      <<: *password
      REAME_SERVER_API_KEY: ${REAME_SERVER_API_KEY:?choose an API key for clients}
    ports:
      - 127.0.0.1:8080:8080
    depends_on: *after-arca
    healthcheck:
      test: ["CMD", "python", "-c", "import urllib.request as web; web.urlopen('http://127.0.0.1:8080/health')"]
      interval: 15s

  worker:
    <<: *reame
    pull_policy: never
    command: worker ${MODEL:-smollm2-1.7b} --arca arca:6420 --host 0.0.0.0 --port 7001
    environment:
      <<: *password
      # Workers on one host must divide its cores and memory: unset, each takes all that it sees.
      REAME_MODEL_THREADS: ${WORKER_THREADS:-}
      REAME_MEMORY_KV_MB: ${WORKER_KV_MB:-}
    # One volume for all: the model is fetched once, and the KV blocks are shared.
    volumes:
      - workers:/data
    depends_on: *after-arca
    healthcheck:
      # A worker answers only once its model is loaded, and without its token the answer is 401.
      test: ["CMD", "python", "-c", "import http.client as web; c = web.HTTPConnection('127.0.0.1', 7001); c.request('GET', '/'); assert c.getresponse().status == 401"]
      interval: 15s
      start_period: 30m

volumes:
  arca:
  workers:
