# promtool test rules alerts_test.yml
rule_files: [alerts.yml]
tests:
  - name: a healthy broker raises nothing, and one with every fault raises each alert
    interval: 1m
    input_series:
      - {series: 'up{job="uringmq",instance="a"}', values: 1x30 0x30}
      - {series: 'uringmq_store_failed{instance="a"}', values: 0x30 1x30}
      - {series: 'uringmq_damaged_stretches{instance="a"}', values: 0x30 2x30}
      - {series: 'uringmq_disk_size_bytes{instance="a"}', values: 100x61}
      - {series: 'uringmq_disk_free_bytes{instance="a"}', values: 50x30 5x30}
      - {series: 'uringmq_sync_duration_seconds_bucket{instance="a",le="0.25"}', values: 0+100x30 3050+50x30}
      - {series: 'uringmq_sync_duration_seconds_bucket{instance="a",le="0.5"}', values: 0+100x61}
      - {series: 'uringmq_sync_duration_seconds_bucket{instance="a",le="+Inf"}', values: 0+100x61}
      - {series: 'uringmq_refusals_total{instance="a",cause="idle"}', values: 0+100x61}
      - {series: 'uringmq_refusals_total{instance="a",cause="acl"}', values: 0x30 100+100x30}
      - {series: 'uringmq_replica_in_sync{instance="a",replica="b"}', values: 1x30 0x30}
      - {series: 'uringmq_replica_in_sync{instance="a",replica="never-in-sync"}', values: 0x61}
      - {series: 'rocketmq_consumer_lag_latency_milliseconds{instance="a"}', values: 1000x30 1000000x30}
      - {series: 'uringmq_expired_unread_messages_total{instance="a"}', values: 0x50 293x10}
      - {series: 'uringmq_retention_held_messages{instance="a"}', values: _x31 293x30}
      - {series: 'uringmq_subscription_conflict{instance="a"}', values: _x31 1x30}
      - {series: 'uringmq_clock_skew_seconds{instance="a"}', values: 0x30 -345600x30}
      - {series: 'uringmq_transactions_awaiting_redrive{instance="a"}', values: 0x30 1x30}
      - {series: 'uringmq_transactions_unreachable{instance="a",topic="t"}', values: 0x30 1x30}
      - {series: 'rocketmq_send_to_dlq_messages_total{instance="a"}', values: 4x30 5x30}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 30m, exp_samples: []}
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 60m
        exp_samples: [{labels: '{}', value: 15}]
