name: shared
tenant: ${.company}
start: book
retry: {backoff: 30m, max_backoff: 30m, jitter: 0}
output: ${.booked}
nodes:
  book:
    http: {method: POST, url: "${env.PROVIDER}/${$job.id}/book"}
    effect: keyed
    set: {booked: "${$result}"}
