# On the first of each month, at six in Berlin, this starts a job for each customer's fee.
name: month
schedules:
  first:
    cron: 0 6 1 * *
    zone: Europe/Berlin
    overlap: queue     # no month is left out,
    catch_up: all      # not even after a long outage
start: list
nodes:
  list:
    http: ${env.BOOKS}/customers
    set: {customers: "${$result}", month: "${$job.scheduled_at[:7]}"}
    next: bill
  bill:
    each: ${.customers}
    enqueue:
      graph: bill
      id: fee-${$item.id}-${.month}
      input: {customer: "${$item.id}", what: "fee for ${.month}", cents: "${$item.cents}"}
