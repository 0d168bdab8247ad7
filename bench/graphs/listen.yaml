name: listen
start: listen
nodes:
  listen: {wait: {signal: go, key: "${.n}"}}
