# promtool test rules alerts.test.yml
#
# Each test has series that must fire its alert, and near misses that must not.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: nodes and the controller
    interval: 1m
    input_series:
      - {series: 'up{job="penstock",instance="a"}', values: 1x10}
      - {series: 'up{job="penstock",instance="b"}', values: 1 0x10}
      - {series: 'up{job="penstock",instance="restarted"}', values: 1 1 1 1 0 0 1x5}
      - {series: 'up{job="other",instance="c"}', values: 0x10}
      - {series: 'up{job="penstock-alone",instance="d"}', values: 1x3 0x7}
      - {series: 'penstock_controller{job="penstock",instance="a"}', values: 1x6 0x4}
      - {series: 'penstock_controller{job="penstock-alone",instance="d"}', values: 1x3 stale}
      - {series: 'penstock_broker_up{job="penstock",instance="a",node="1"}', values: 1x10}
      - {series: 'penstock_broker_up{job="penstock",instance="a",node="2"}', values: 1 0x10}
    alert_rule_test:
      - eval_time: 5m
        alertname: PenstockNodeUnreachable
        exp_alerts:
          - exp_labels: {severity: warning, job: penstock, instance: b}
            exp_annotations: {summary: b cannot be scraped}
      - eval_time: 5m
        alertname: PenstockNodeDown
        exp_alerts:
          - exp_labels: {severity: warning, job: penstock, node: "2"}
            exp_annotations: {summary: Node 2 is fenced}
      - {eval_time: 3m, alertname: PenstockNoController, exp_alerts: []}
      - eval_time: 9m
        alertname: PenstockNoController
        exp_alerts:
          - exp_labels: {severity: critical, job: penstock}
            exp_annotations: {summary: penstock has no controller}
          - exp_labels: {severity: critical, job: penstock-alone}
            exp_annotations: {summary: penstock-alone has no controller}

  - name: partitions
    interval: 1m
    input_series:
      - {series: 'penstock_offline_partitions{job="penstock",instance="a"}', values: 0 3 0x5 2x10}
      - {series: 'penstock_under_min_isr_partitions{job="penstock",instance="a"}', values: 0x6 4x10}
      - {series: 'penstock_under_min_isr_partitions{job="penstock",instance="b"}', values: 0x6 1x10}
      - {series: 'penstock_under_replicated_partitions{job="penstock",instance="a"}', values: 0 7x15}
      - {series: 'penstock_under_replicated_partitions{job="penstock",instance="b"}', values: 0 2x15}
    alert_rule_test:
      - {eval_time: 2m, alertname: PenstockPartitionsOffline, exp_alerts: []}
      - eval_time: 9m
        alertname: PenstockPartitionsOffline
        exp_alerts:
          - exp_labels: {severity: critical, job: penstock}
            exp_annotations: {summary: 2 partitions have no leader}
      - {eval_time: 5m, alertname: PenstockPartitionsBelowMinInSync, exp_alerts: []}
      - eval_time: 9m
        alertname: PenstockPartitionsBelowMinInSync
        exp_alerts:
          - exp_labels: {severity: critical, job: penstock}
            exp_annotations: {summary: 5 partitions refuse acks=all}
      - {eval_time: 9m, alertname: PenstockPartitionsUnderReplicated, exp_alerts: []}
      - eval_time: 12m
        alertname: PenstockPartitionsUnderReplicated
        exp_alerts:
          - exp_labels: {severity: warning, job: penstock}
            exp_annotations: {summary: 9 partitions lack a replica in sync}

  - name: disks
    interval: 1m
    input_series:
      - {series: 'penstock_disk_online{instance="a",directory="/good"}', values: 1x30}
      - {series: 'penstock_disk_online{instance="a",directory="/bad"}', values: 0x30}
      - {series: 'penstock_disk_full{instance="a",directory="/good"}', values: 0x30}
      - {series: 'penstock_disk_full{instance="a",directory="/low"}', values: 1x30}
      - {series: 'penstock_disk_size_bytes{instance="a",directory="/good"}', values: 1000x30}
      - {series: 'penstock_disk_free_bytes{instance="a",directory="/good"}', values: 200x30}
      - {series: 'penstock_disk_size_bytes{instance="a",directory="/low"}', values: 1000x30}
      - {series: 'penstock_disk_free_bytes{instance="a",directory="/low"}', values: 100x30}
      - {series: 'penstock_disk_size_bytes{instance="a",directory="/falling"}', values: 1000x30}
      - {series: 'penstock_disk_free_bytes{instance="a",directory="/falling"}', values: 390-2x30}
      - {series: 'penstock_disk_size_bytes{instance="a",directory="/new"}', values: 1000x30}
      - {series: 'penstock_disk_free_bytes{instance="a",directory="/new"}', values: 1000-5x30}
      - {series: 'penstock_sync_duration_seconds_bucket{instance="a",directory="/good",le="0.1"}', values: 0+995x30}
      - {series: 'penstock_sync_duration_seconds_bucket{instance="a",directory="/good",le="1"}', values: 0+1000x30}
      - {series: 'penstock_sync_duration_seconds_bucket{instance="a",directory="/good",le="+Inf"}', values: 0+1000x30}
      - {series: 'penstock_sync_duration_seconds_bucket{instance="a",directory="/slow",le="0.1"}', values: 0+900x30}
      - {series: 'penstock_sync_duration_seconds_bucket{instance="a",directory="/slow",le="1"}', values: 0+1000x30}
      - {series: 'penstock_sync_duration_seconds_bucket{instance="a",directory="/slow",le="+Inf"}', values: 0+1000x30}
    alert_rule_test:
      - eval_time: 1m
        alertname: PenstockDiskFailed
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, directory: /bad}
            exp_annotations: {summary: /bad on a has failed}
      - eval_time: 1m
        alertname: PenstockDiskFull
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, directory: /low}
            exp_annotations: {summary: /low on a refuses produces}
      - eval_time: 20m
        alertname: PenstockDiskFilling
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, directory: /low}
            exp_annotations: {summary: /low on a is running out of space}
          - exp_labels: {severity: warning, instance: a, directory: /falling}
            exp_annotations: {summary: /falling on a is running out of space}
      - eval_time: 20m
        alertname: PenstockSyncsSlow
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, directory: /slow}
            exp_annotations: {summary: Syncs of /slow on a are slow}

  - name: load
    interval: 1m
    input_series:
      - {series: 'penstock_shard_cpu_seconds_total{instance="a",shard="0"}', values: 0+50x30}
      - {series: 'penstock_shard_cpu_seconds_total{instance="a",shard="1"}', values: 0+58x30}
      - {series: 'penstock_shard_connections{job="penstock",instance="a",shard="0"}', values: 480x30}
      - {series: 'penstock_shard_connections{job="penstock",instance="a",shard="1"}', values: 480x30}
      - {series: 'penstock_connections_limit{job="penstock",instance="a"}', values: 1000x30}
      - {series: 'penstock_shard_connections{job="penstock",instance="b",shard="0"}', values: 800x30}
      - {series: 'penstock_connections_limit{job="penstock",instance="b"}', values: 1000x30}
      - {series: 'penstock_request_errors_total{instance="a",request="Produce",error="KafkaStorageError"}', values: 0+1x30}
      - {series: 'penstock_request_errors_total{instance="a",request="Produce",error="RequestTimedOut"}', values: 0x20 50x10}
      - {series: 'penstock_request_errors_total{instance="a",request="Fetch",error="OffsetOutOfRange"}', values: 0+9x30}
    alert_rule_test:
      - eval_time: 25m
        alertname: PenstockShardSaturated
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, shard: "1"}
            exp_annotations: {summary: Shard 1 of a has no CPU to spare}
      - eval_time: 25m
        alertname: PenstockConnectionsNearLimit
        exp_alerts:
          - exp_labels: {severity: warning, job: penstock, instance: a}
            exp_annotations: {summary: a will soon refuse connections}
      - eval_time: 25m
        alertname: PenstockRequestsFailing
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, request: Produce, error: KafkaStorageError}
            exp_annotations: {summary: a answers Produce with KafkaStorageError}

  - name: groups
    interval: 1m
    input_series:
      - {series: 'kafka_topic_partitions{job="penstock",topic="t"}', values: 2x60}
      - {series: 'kafka_consumergroup_lag_sum{job="penstock",consumergroup="at-markers",topic="t"}', values: 2x60}
      - {series: 'kafka_consumergroup_current_offset_sum{job="penstock",consumergroup="at-markers",topic="t"}', values: 9x60}
      - {series: 'kafka_consumergroup_members{job="penstock",consumergroup="at-markers"}', values: 1x60}
      # Its coordinator moves after 12 minutes.
      - {series: 'kafka_consumergroup_lag_sum{job="penstock",instance="a",consumergroup="stuck",topic="t"}', values: 5x11 stale}
      - {series: 'kafka_consumergroup_lag_sum{job="penstock",instance="b",consumergroup="stuck",topic="t"}', values: _x12 5x50}
      - {series: 'kafka_consumergroup_current_offset_sum{job="penstock",instance="a",consumergroup="stuck",topic="t"}', values: 9x11 stale}
      - {series: 'kafka_consumergroup_current_offset_sum{job="penstock",instance="b",consumergroup="stuck",topic="t"}', values: _x12 9x50}
      - {series: 'kafka_consumergroup_members{job="penstock",consumergroup="stuck"}', values: 2x60}
      - {series: 'kafka_consumergroup_lag_sum{job="penstock",consumergroup="stopped",topic="t"}', values: 50000x60}
      - {series: 'kafka_consumergroup_current_offset_sum{job="penstock",consumergroup="stopped",topic="t"}', values: 9x60}
      - {series: 'kafka_consumergroup_members{job="penstock",consumergroup="stopped"}', values: 0x60}
      - {series: 'kafka_consumergroup_lag_sum{job="penstock",consumergroup="slow",topic="t"}', values: 20000+100x60}
      - {series: 'kafka_consumergroup_current_offset_sum{job="penstock",consumergroup="slow",topic="t"}', values: 0+10x60}
      - {series: 'kafka_consumergroup_members{job="penstock",consumergroup="slow"}', values: 1x60}
      - {series: 'kafka_consumergroup_lag_sum{job="penstock",consumergroup="catching-up",topic="t"}', values: 90000-100x60}
    alert_rule_test:
      - eval_time: 16m
        alertname: PenstockGroupStalled
        exp_alerts:
          - exp_labels: {severity: warning, job: penstock, consumergroup: stuck, topic: t}
            exp_annotations: {summary: "stuck has members, but commits nothing in t"}
      - eval_time: 50m
        alertname: PenstockGroupFallingBehind
        exp_alerts:
          - exp_labels: {severity: warning, job: penstock, consumergroup: slow, topic: t}
            exp_annotations: {summary: slow falls further behind in t}

  - name: mirrors
    interval: 1m
    input_series:
      - {series: 'penstock_mirror_failing_partitions{job="penstock",mirror="m",topic="stopped"}', values: 2x20}
      - {series: 'penstock_mirror_failing_partitions{job="penstock",mirror="m",topic="hiccup"}', values: 1x2 0x17}
    alert_rule_test:
      - eval_time: 11m
        alertname: PenstockMirrorFailing
        exp_alerts:
          - exp_labels: {severity: warning, job: penstock, mirror: m, topic: stopped}
            exp_annotations: {summary: The mirror m does not copy stopped}
