# Every replica of `cairn serve` reports the same gauges, so they are taken with max and not summed.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: cairn
spec:
  groups:
    - name: cairn
      rules:
        - alert: CairnEffectsInDoubt
          expr: max by (namespace, queue) (cairn_dead_letters{class="in_doubt"}) > 0
          for: 1m
          labels: {severity: critical}
          annotations:
            summary: "{{ $value }} jobs of queue {{ $labels.queue }} made a call that may or may not have happened."
            runbook_url: https://github.com/cairn/cairn/blob/main/docs/runbook.md#effects-in-doubt
        - alert: CairnDeadLetters
          expr: max by (namespace, queue, class) (cairn_dead_letters{class!="in_doubt"}) > 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: "{{ $value }} jobs of queue {{ $labels.queue }} failed as {{ $labels.class }}."
            runbook_url: https://github.com/cairn/cairn/blob/main/docs/runbook.md#dead-letters
        # Providers forget idempotency keys, often after a day, and a later replay may repeat a call.
        - alert: CairnOldDeadLetters
          expr: max by (namespace, queue) (cairn_dead_letter_oldest_seconds) > 12 * 3600
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: "A dead letter of queue {{ $labels.queue }} has waited {{ $value | humanizeDuration }}."
            runbook_url: https://github.com/cairn/cairn/blob/main/docs/runbook.md#dead-letters
        - alert: CairnBacklog
          expr: >-
            max by (namespace, queue) (cairn_queue_oldest_ready_seconds) > 600
            and max by (namespace, queue) (cairn_queue_paused) == 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: "A job of queue {{ $labels.queue }} has waited {{ $value | humanizeDuration }} for a worker."
            runbook_url: https://github.com/cairn/cairn/blob/main/docs/runbook.md#backlog
        # No workers is normal when there is no demand.
        - alert: CairnNoWorkers
          expr: >-
            max by (namespace, queue) (cairn_queue_demand) > 0
            and max by (namespace, queue) (cairn_queue_workers) == 0
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: "Queue {{ $labels.queue }} has {{ $value }} jobs to run and no worker."
            runbook_url: https://github.com/cairn/cairn/blob/main/docs/runbook.md#no-workers
        - alert: CairnMissingGraph
          expr: >-
            max by (namespace, queue) (cairn_queue_missing_graphs) > 0
            and max by (namespace, queue) (cairn_queue_workers) > 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: "Queue {{ $labels.queue }} has jobs of a graph that none of its workers has."
            runbook_url: https://github.com/cairn/cairn/blob/main/docs/runbook.md#no-workers
        # It must last longer than the window, so that one lost node does not set it off.
        - alert: CairnTasksUntaken
          expr: max by (namespace, task) (cairn_task_oldest_ready_seconds) > 600
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: "A task {{ $labels.task }} has waited {{ $value | humanizeDuration }} for a taker."
            runbook_url: https://github.com/cairn/cairn/blob/main/docs/runbook.md#untaken-tasks
        - alert: CairnLostLeases
          expr: >-
            sum by (namespace) (increase(cairn_leases_lost_total[15m])) > 0
            or sum by (namespace) (increase(cairn_takeovers_total[15m])) > 0
          for: 20m
          labels: {severity: warning}
          annotations:
            summary: "Workers keep dying or stalling, and others take their jobs over."
            runbook_url: https://github.com/cairn/cairn/blob/main/docs/runbook.md#lost-leases
        - alert: CairnOpenBreaker
          expr: max by (namespace, dependency) (cairn_dependency_gates{state=~"open|probing"}) > 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: "Calls to {{ $labels.dependency }} keep failing, and its jobs wait."
            runbook_url: https://github.com/cairn/cairn/blob/main/docs/runbook.md#open-breaker
        - alert: CairnSignalsDropped
          expr: sum by (namespace, outcome) (increase(cairn_signals_total{outcome=~"malformed|refused"}[15m])) > 0
          labels: {severity: warning}
          annotations:
            summary: "Signals were dropped as {{ $labels.outcome }}, and their senders do not know."
            runbook_url: https://github.com/cairn/cairn/blob/main/docs/runbook.md#signals
        - alert: CairnBlockedLines
          expr: max by (namespace, queue) (cairn_queue_blocked_lines) > 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: "Dead jobs hold up the later jobs of {{ $value }} keys in queue {{ $labels.queue }}."
            runbook_url: https://github.com/cairn/cairn/blob/main/docs/runbook.md#blocked-lines
        - alert: CairnScheduleFailing
          expr: max by (namespace, graph, schedule) (cairn_schedules_failing) > 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: "A schedule of graph {{ $labels.graph }} has stopped succeeding. {{ $labels.schedule }}"
            runbook_url: https://github.com/cairn/cairn/blob/main/docs/runbook.md#failing-schedules
        - alert: CairnRedisFull
          expr: max by (namespace) (cairn_redis_memory_ratio) > 0.75
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: "Redis uses {{ $value | humanizePercentage }} of maxmemory. At 80%, workers take no new job."
            runbook_url: https://github.com/cairn/cairn/blob/main/docs/runbook.md#a-full-store
        - alert: CairnFleetUnknown
          expr: max by (namespace) (cairn_fleet_up) == 0 or absent(cairn_fleet_up)
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: "cairn serve is down or cannot read NATS and Redis, so most other alerts cannot fire."
            runbook_url: https://github.com/cairn/cairn/blob/main/docs/runbook.md#no-workers
