name: parcel
start: confirm
nodes:
  confirm: {ask: "Ship ${.line}?", next: label}
  label:
    http: {method: POST, url: "${env.API}/labels", body: {line: "${.line}"}}
    effect: at_most_once
    set: {label: "${$result.id}"}
