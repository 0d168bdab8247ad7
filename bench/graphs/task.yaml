name: task
start: work
nodes:
  work: {task: {name: noop, input: "${.}"}, effect: keyed}
