# Cairn on a laptop, with data that outlasts a restart:
#
#   CAIRN_OPERATOR_TOKEN=choose-one docker compose up --build
#
# The page is at http://localhost:8080. The servers have no passwords and are published
# on loopback only, where `enqueue` and `cairn` find them with no flags.
name: cairn

x-cairn: &cairn
  build: .
  restart: unless-stopped
  depends_on: [nats, redis]

x-servers: &servers
  NATS_URL: nats://nats:4222
  REDIS_URL: redis://redis:6379

services:
  nats:
    image: nats:2.15-alpine
    command: [nats-server, --jetstream, --store_dir=/data]
    ports: ["127.0.0.1:4222:4222"]
    volumes: ["nats:/data"]

  redis:
    image: redis:8-alpine
    command: [redis-server, --appendonly, "yes", --maxmemory-policy, noeviction]
    ports: ["127.0.0.1:6379:6379"]
    volumes: ["redis:/data"]

  worker:
    <<: *cairn
    command: [worker, --graphs=/graphs]
    environment: *servers
    volumes: ["${GRAPHS:-./deploy/k8s/base/graphs}:/graphs:ro"]
    stop_grace_period: 35s # longer than the drain

  serve:
    <<: *cairn
    command: [cairn, serve, "--listen=:8080"]
    environment:
      <<: *servers
      CAIRN_OPERATOR_TOKEN: ${CAIRN_OPERATOR_TOKEN:?choose a token for the page}
      CAIRN_TASK_TOKEN: # for takers, if it is set
    ports: ["127.0.0.1:8080:8080"]

volumes:
  nats:
  redis:
