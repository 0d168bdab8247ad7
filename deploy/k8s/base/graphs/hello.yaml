name: hello
start: greet
nodes:
  greet:
    set:
      greeting: Hello, ${.name}
