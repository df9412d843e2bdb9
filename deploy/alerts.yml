# Alerts for Prometheus. They expect the scrape job to be called uringmq.
groups:
  - name: uringmq
    rules:
      - alert: UringmqDown
        expr: up{job="uringmq"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer."

      - alert: UringmqStoreFailed
        expr: uringmq_store_failed == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.node_id }} refuses sends after a failed write. Its log has the cause."

      - alert: UringmqLogDamaged
        expr: uringmq_damaged_stretches > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.node_id }} has damage in its log that is not mended. Its own log says where, and what to do."

      - alert: UringmqDiskNearlyFull
        expr: uringmq_disk_free_bytes / uringmq_disk_size_bytes < 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node_id }} has less than a tenth of its disk left. See --retention-size."

      - alert: UringmqUnreadMessagesDeleted
        expr: increase(uringmq_expired_unread_messages_total[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.node_id }} has deleted messages that were never consumed. uringmq lag shows whose."

      - alert: UringmqRetentionHeldBack
        expr: uringmq_retention_held_messages > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Unread messages in topic {{ $labels.topic }} keep the log of {{ $labels.node_id }} from expiring. They go when its disk runs short."

      - alert: UringmqSubscriptionConflict
        expr: uringmq_subscription_conflict == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The members of group {{ $labels.consumer_group }} subscribe to topic {{ $labels.topic }} differently, and miss messages. See uringmq group describe."

      - alert: UringmqTransactionsGivenUp
        expr: uringmq_transactions_awaiting_redrive > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node_id }} has given up on transactions. See uringmq redrive --transactions."

      - alert: UringmqTransactionsUnreachable
        expr: uringmq_transactions_unreachable > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "No producer can be asked about transactions of topic {{ $labels.topic }}. See uringmq transactions."

      - alert: UringmqDeadLetters
        expr: uringmq_dead_letters > 0
        labels: {severity: warning}
        annotations:
          summary: "Group {{ $labels.consumer_group }} has dead letters. uringmq redrive lists them, and sends them back."

      - alert: UringmqBacklogWithoutMember
        expr: rocketmq_consumer_lag_messages > 0 and ignoring(is_retry) uringmq_group_online == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Group {{ $labels.consumer_group }} has a backlog in topic {{ $labels.topic }}, and no member. Start one, or delete the group."

      - alert: UringmqReloadFailed
        expr: uringmq_reload_failed == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node_id }} has refused its changed files, and runs with the old settings. uringmq settings says why."

      - alert: UringmqClockJumped
        expr: uringmq_clock_skew_seconds != 0
        labels: {severity: warning}
        annotations:
          summary: "The clock of {{ $labels.node_id }} has jumped. If it stays so for five minutes, timers will follow it."

      - alert: UringmqSlowSyncs
        expr: histogram_quantile(0.99, rate(uringmq_sync_duration_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One sync in a hundred on {{ $labels.node_id }} takes more than 250 ms."

      - alert: UringmqRefusing
        expr: rate(uringmq_refusals_total{cause!="idle"}[5m]) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node_id }} keeps refusing clients, with the cause {{ $labels.cause }}."

      - alert: UringmqReplicaMissing
        expr: uringmq_replica_in_sync == 0 or uringmq_replicas_connected == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A replica of {{ $labels.node_id }} is away or behind."

      - alert: UringmqConsumerBehind
        expr: rocketmq_consumer_lag_latency_milliseconds > 15 * 60 * 1000
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Group {{ $labels.consumer_group }} is more than 15 minutes behind in topic {{ $labels.topic }}."
