name: throttled
start: call
dependencies:
  provider: {rate: 1/s}
nodes:
  call:
    each: ${[range(.n)]}
    uses: provider
    http: ${env.PROVIDER}/ok
