# Prometheus's alert rules for Penstock. docs/operations.md says what to do about each.
#
# They expect one job for each cluster, whose name begins with "penstock".
groups:
  - name: penstock-cluster
    rules:
      - alert: PenstockNodeUnreachable
        expr: up{job=~"penstock.*"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped"

      - alert: PenstockNodeDown
        expr: max by (job, node) (penstock_broker_up) == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Node {{ $labels.node }} is fenced"

      - alert: PenstockNoController
        # With no node left to say so, the job's targets still count.
        expr: count by (job) (up{job=~"penstock.*"}) unless max by (job) (penstock_controller) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} has no controller"

      - alert: PenstockPartitionsOffline
        expr: max by (job) (penstock_offline_partitions) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions have no leader"

      - alert: PenstockPartitionsBelowMinInSync
        expr: sum by (job) (penstock_under_min_isr_partitions) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions refuse acks=all"

      - alert: PenstockPartitionsUnderReplicated
        expr: sum by (job) (penstock_under_replicated_partitions) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} partitions lack a replica in sync"

  - name: penstock-node
    rules:
      - alert: PenstockDiskFailed
        expr: penstock_disk_online == 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.directory }} on {{ $labels.instance }} has failed"

      - alert: PenstockDiskFull
        expr: penstock_disk_full == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.directory }} on {{ $labels.instance }} refuses produces"

      - alert: PenstockDiskFilling
        expr: |
          penstock_disk_free_bytes < 0.15 * penstock_disk_size_bytes
          or (
            penstock_disk_free_bytes < 0.4 * penstock_disk_size_bytes
            and predict_linear(penstock_disk_free_bytes[1h], 6 * 3600) < 0
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.directory }} on {{ $labels.instance }} is running out of space"

      - alert: PenstockSyncsSlow
        expr: histogram_quantile(0.99, rate(penstock_sync_duration_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Syncs of {{ $labels.directory }} on {{ $labels.instance }} are slow"

      - alert: PenstockShardSaturated
        expr: rate(penstock_shard_cpu_seconds_total[5m]) > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Shard {{ $labels.shard }} of {{ $labels.instance }} has no CPU to spare"

      - alert: PenstockConnectionsNearLimit
        expr: |
          sum by (job, instance) (penstock_shard_connections)
            > 0.9 * max by (job, instance) (penstock_connections_limit)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} will soon refuse connections"

      - alert: PenstockRequestsFailing
        # Only the errors that are the broker's fault. Clients cause the others in normal work.
        expr: |
          sum by (job, instance, request, error) (rate(penstock_request_errors_total{
            error=~"UnknownServerError|KafkaStorageError|RequestTimedOut|NotEnoughReplicas.*"
          }[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} answers {{ $labels.request }} with {{ $labels.error }}"

  - name: penstock-groups
    rules:
      # Both drop the instance, which changes with the coordinator.
      - alert: PenstockGroupStalled
        # A partition that ends with a transaction's marker can keep a lag of 1.
        expr: |
          max by (job, consumergroup, topic) (kafka_consumergroup_lag_sum{job=~"penstock.*"})
            > on (job, topic) group_left max by (job, topic) (kafka_topic_partitions)
          and max by (job, consumergroup, topic) (kafka_consumergroup_current_offset_sum)
            == max by (job, consumergroup, topic) (kafka_consumergroup_current_offset_sum offset 5m)
          and on (job, consumergroup) kafka_consumergroup_members > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.consumergroup }} has members, but commits nothing in {{ $labels.topic }}"

      - alert: PenstockGroupFallingBehind
        expr: |
          max by (job, consumergroup, topic) (kafka_consumergroup_lag_sum{job=~"penstock.*"}) > 10000
          and max by (job, consumergroup, topic) (kafka_consumergroup_lag_sum)
            > max by (job, consumergroup, topic) (kafka_consumergroup_lag_sum offset 15m)
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.consumergroup }} falls further behind in {{ $labels.topic }}"

  - name: penstock-mirrors
    rules:
      - alert: PenstockMirrorFailing
        expr: sum by (job, mirror, topic) (penstock_mirror_failing_partitions) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The mirror {{ $labels.mirror }} does not copy {{ $labels.topic }}"
