name: large
start: fetch
output: ${.size}
nodes:
  fetch:
    http: {method: POST, url: "${env.PROVIDER}/${.path}"}
    effect: keyed
    set: {document: "${$result}"}
    next: count
  count:
    set: {size: "${.document | length}"}
