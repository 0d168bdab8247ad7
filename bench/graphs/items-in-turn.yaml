name: items-in-turn
start: call
nodes:
  call:
    each: ${[range(.n)]}
    parallel: 1
    http: {method: POST, url: "${env.PROVIDER}/${.path}", body: {item: "${$item}"}}
    effect: keyed
