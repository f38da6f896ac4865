# Rules for a vmalert or Prometheus that has the metrics of many probers, some of which share a cluster.
# Peers agree on their incidents, so each rule gives one alert for a cluster, whichever of its probers are alive.
# They allow for probers that push once a minute, which is the default.
groups:
  - name: hpcanary-fleet
    rules:
      - alert: HpcanaryIncident
        # The range keeps the alert firing while a prober restarts.
        expr: >-
          group without (instance) (last_over_time(hpcanary_check_info[3m]) and on (instance, check) last_over_time(hpcanary_check_incident[3m]) == 1)
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.check }} on {{ $labels.cluster }} is down'
      - alert: HpcanaryDegraded
        expr: >-
          group without (instance) (last_over_time(hpcanary_check_info[3m]) and on (instance, check) last_over_time(hpcanary_check_degraded_incident[3m]) == 1)
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.check }} on {{ $labels.cluster }} is up, but degraded'
      - alert: HpcanaryBlind
        expr: group by (cluster) (last_over_time(hpcanary_check_info[3m]) and on (instance, check) last_over_time(hpcanary_check_blind[3m]) == 1)
        labels: {severity: warning}
        annotations:
          summary: 'No prober can judge some checks of {{ $labels.cluster }}'
      - alert: HpcanaryPath
        expr: group by (prober) (last_over_time(hpcanary_path_fault[3m]) == 1)
        labels: {severity: warning}
        annotations:
          summary: 'Only {{ $labels.prober }} has trouble, so the fault is on its path'
      - alert: HpcanaryGone
        # One that you retire is named for a day.
        expr: group by (instance) (last_over_time(hpcanary_build_info[1d])) unless on (instance) last_over_time(hpcanary_build_info[3m])
        labels: {severity: warning}
        annotations:
          summary: 'The prober {{ $labels.instance }} has stopped pushing'
      - alert: HpcanaryUnwatched
        expr: >-
          group by (cluster) (last_over_time(hpcanary_check_info{cluster!=""}[1d])) unless on (cluster) last_over_time(hpcanary_check_info[3m])
        labels: {severity: critical}
        annotations:
          summary: 'Every prober of {{ $labels.cluster }} has stopped pushing'
