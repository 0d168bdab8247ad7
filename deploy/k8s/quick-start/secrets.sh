#!/bin/sh
# Prints the quick start's Secrets, with new random passwords and tokens:
#
#   deploy/k8s/quick-start/secrets.sh | kubectl create -f -
#
# Use create, not apply: a second run then fails, and leaves the passwords in use alone.
set -eu

# It starts with a letter, because NATS would read leading digits as a number.
random() { printf 'c%s' "$(od -An -N24 -tx1 /dev/urandom | tr -d ' \n')"; }

secret() {
  printf -- '---\napiVersion: v1\nkind: Secret\nmetadata: {name: %s, namespace: cairn}\nstringData:\n' "$1"
  shift
  printf '  %s: "%s"\n' "$@"
}

nats_producer=$(random) nats_worker=$(random) nats_operator=$(random)
redis_worker=$(random) redis_operator=$(random)

secret cairn-nats \
  NATS_PRODUCER_PASSWORD "$nats_producer" \
  NATS_WORKER_PASSWORD "$nats_worker" \
  NATS_OPERATOR_PASSWORD "$nats_operator"
secret cairn-redis \
  REDIS_WORKER_PASSWORD "$redis_worker" \
  REDIS_OPERATOR_PASSWORD "$redis_operator"
secret cairn-producer \
  NATS_URL "nats://producer:$nats_producer@cairn-nats.cairn:4222" \
  CAIRN_NATS_INBOX _INBOX.producer
secret cairn-worker \
  NATS_URL "nats://worker:$nats_worker@cairn-nats.cairn:4222" \
  REDIS_URL "redis://worker:$redis_worker@cairn-redis.cairn:6379"
secret cairn-serve \
  NATS_URL "nats://operator:$nats_operator@cairn-nats.cairn:4222" \
  REDIS_URL "redis://operator:$redis_operator@cairn-redis.cairn:6379" \
  CAIRN_PRODUCER_TOKEN "$(random)" \
  CAIRN_TASK_TOKEN "$(random)" \
  CAIRN_OPERATOR_TOKEN "$(random)"
