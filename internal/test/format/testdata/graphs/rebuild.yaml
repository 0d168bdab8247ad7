name: rebuild
order: {key: "${.account}", busy: skip}
start: book
retry: {backoff: 40m, max_backoff: 40m, jitter: 0}
output: ${.booked}
nodes:
  book:
    http: {method: POST, url: "${env.PROVIDER}/${$job.id}/book"}
    effect: keyed
    set: {booked: "${$result}"}
