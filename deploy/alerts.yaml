# Prometheus's alert rules for Alluvium. Add this file to `rule_files`.
groups:
  - name: alluvium
    rules:
      # This one expects the scrape job to be named alluvium.
      - alert: AlluviumDown
        expr: up{job="alluvium"} == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} does not answer"

      - alert: AlluviumTableStopped
        expr: alluvium_table_stop_reason == 1
        labels:
          severity: critical
        annotations:
          summary: "Table {{ $labels.table }} has stopped: {{ $labels.reason }}"
          description: "`alluvium job show` gives the remedy."

      - alert: AlluviumSourceSilent
        expr: alluvium_source_silence_seconds > 30
        labels:
          severity: critical
        annotations:
          summary: "The source has not answered for {{ $value | humanizeDuration }}"

      - alert: AlluviumStoreSilent
        expr: alluvium_store_wait_seconds > 30
        labels:
          severity: critical
        annotations:
          summary: "The store has not answered for {{ $value | humanizeDuration }}"

      - alert: AlluviumTableNeedsNewCopy
        expr: alluvium_needs_new_copy == 1
        labels:
          severity: critical
        annotations:
          summary: "Table {{ $labels.table }} may differ from its source"
          description: "`alluvium describe` says why."

      - alert: AlluviumFallingBehind
        expr: alluvium_topic_lag_messages > 100000 and deriv(alluvium_topic_lag_messages[10m]) >= 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Topic {{ $labels.topic }} has {{ $value | humanize }} uncommitted messages"

      - alert: AlluviumLogRetained
        expr: alluvium_source_retained_log_bytes > 10 * 2^30
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "The database of {{ $labels.instance }} keeps {{ $value | humanize1024 }}B of log for it"

      - alert: AlluviumCompactionBehind
        expr: alluvium_sorted_runs > 20
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "Table {{ $labels.table }} has {{ $value }} sorted runs, so it reads slowly"

      - alert: AlluviumDeadLetters
        expr: increase(alluvium_dead_letters_total[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} has set records aside"
