name: slow
start: call
nodes:
  call:
    http:
      url: ${env.PROVIDER}/${.n}
