name: sleepers
start: nap
nodes:
  nap:
    each: ${[range(.n)]}
    sleep: ${$item + 1}s
