# Its jobs are small enough to be stored packed.
name: parcel
start: ship
output: ${.shipped}, ${.notified}
nodes:
  ship:
    http: {method: POST, url: "${env.PROVIDER}/${$job.id}/ship"}
    effect: keyed
    set: {shipped: "${$result}"}
    next: notify
  notify:
    http: {method: POST, url: "${env.PROVIDER}/${$job.id}/notify"}
    effect: at_most_once
    set: {notified: "${$result}"}
