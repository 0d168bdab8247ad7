name: report
schedules:
  yearly: {every: 365d, input: {part: all}}
start: book
retry: {backoff: 30m, max_backoff: 30m, jitter: 0}
output: ${.booked}
nodes:
  book:
    http: {method: POST, url: "${env.PROVIDER}/${$job.id}/book", text: "${.part}"}
    effect: keyed
    set: {booked: "${$result}"}
