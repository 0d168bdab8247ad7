name: items
start: call
nodes:
  call:
    each: ${[range(.n)]}
    parallel: 100
    http: {method: POST, url: "${env.PROVIDER}/${.path}", body: {item: "${$item}"}}
    effect: keyed
