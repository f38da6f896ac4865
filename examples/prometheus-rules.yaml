# Alert rules for a Prometheus or vmalert that has hpcanary's metrics under job="hpcanary".
# The first three rules need no "for", because hpcanary has already allowed for repeats, needs and maintenance.
groups:
  - name: hpcanary
    rules:
      - alert: HpcanaryIncident
        # The join adds the check's cluster and labels, so that you can route by them.
        # The range keeps the alert firing while the prober restarts.
        expr: last_over_time(hpcanary_check_info[30m]) and on (instance, check) last_over_time(hpcanary_check_incident[30m]) == 1
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.check }} is down'
          description: 'On the prober, run: hpcanary incident show {{ $labels.check }}'
      - alert: HpcanaryBlind
        expr: count by (instance) (hpcanary_check_blind == 1)
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} cannot judge {{ $value }} of its checks'
          description: This is not an outage, but one would go unseen.
      - alert: HpcanaryDegraded
        expr: last_over_time(hpcanary_check_info[30m]) and on (instance, check) last_over_time(hpcanary_check_degraded_incident[30m]) == 1
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.check }} is up, but degraded'
          description: 'On the prober, run: hpcanary incident show {{ $labels.check }}'
      - alert: HpcanaryUnwell
        expr: hpcanary_store_writable == 0 or hpcanary_config_last_reload_successful == 0 or max by (instance, job) (hpcanary_output_failing) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} cannot store results, reload or deliver; its page says which'
      - alert: HpcanaryGone
        # A prober that pushes has no "up", so it is missed by its own metrics. One that you retire is named for a day.
        expr: >-
          up{job="hpcanary"} == 0
          or on (instance) (group by (instance, job) (last_over_time(hpcanary_build_info[1d])) unless on (instance) hpcanary_build_info)
          or absent(last_over_time(hpcanary_build_info[1d]))
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: 'The prober {{ $labels.instance }} is gone, and nothing is watching its checks'
