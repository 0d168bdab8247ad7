name: report
schedules:
  often: {every: 40m, input: {part: all}}
start: book
retry: {backoff: 40m, max_backoff: 40m, jitter: 0}
output: ${.booked}
nodes:
  book:
    http: {method: POST, url: "${env.PROVIDER}/${$job.id}/book", text: "${.part}"}
    effect: keyed
    set: {booked: "${$result}"}
