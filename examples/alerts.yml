# Prometheus alert rules for a gateway that is scraped as the job "errand".
# The thresholds are a starting point. docs/metrics.md explains each metric.
groups:
  - name: errand
    rules:
      - alert: ErrandGatewayDown
        expr: up{job="errand"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The gateway does not answer, so queued work, cron jobs and notices may be waiting.
          remedy: errand doctor

      - alert: ErrandTasksFailing
        expr: sum without (status) (increase(errand_tasks_ended_total{status=~"failed|timed_out"}[30m])) > 5
        labels: {severity: warning}
        annotations:
          summary: More than five {{ $labels.runtime }} tasks have failed or timed out in half an hour.
          remedy: errand tasks list --status failed

      - alert: ErrandQueueStuck
        expr: errand_queue_oldest_seconds > 1800
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A task has waited more than half an hour for a slot.
          remedy: errand tasks list --status running

      - alert: ErrandNoticesStuck
        expr: errand_notice_oldest_seconds > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A notice has been owed for more than 15 minutes.
          remedy: errand status

      - alert: ErrandDeliveryFailed
        expr: increase(errand_delivery_attempts_total{result="failed"}[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: errand gave up on a notice to {{ $labels.channel }}.
          remedy: errand tasks audit --code delivery_failed

      - alert: ErrandAuditErrors
        expr: errand_audit_findings{severity="error"} > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The audit reports {{ $labels.code }}.
          remedy: errand tasks audit --code {{ $labels.code }}

      - alert: ErrandCronLate
        expr: increase(errand_cron_lateness_seconds_sum[1h]) / increase(errand_cron_lateness_seconds_count[1h]) > 300
        labels: {severity: warning}
        annotations:
          summary: In the last hour, cron runs began more than five minutes late on average.
          remedy: errand cron status

      - alert: ErrandCronJobStopped
        expr: errand_cron_jobs{state=~"paused|broken"} > 0
        labels: {severity: warning}
        annotations:
          summary: A cron job is {{ $labels.state }}, and will not run until someone mends it.
          remedy: errand cron list

      - alert: ErrandCronMissingRuns
        expr: errand_cron_jobs_missing_runs > 0
        labels: {severity: warning}
        annotations:
          summary: A due run of a cron job has not happened.
          remedy: errand cron list

      - alert: ErrandTokensHigh
        expr: errand_agent_tokens_today > 5000000
        labels: {severity: warning}
        annotations:
          summary: The agent {{ $labels.agent }} has used more than five million tokens today.
          remedy: errand sessions
