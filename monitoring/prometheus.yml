# Scrapes the nodes of scripts/local-cluster.sh: prometheus --config.file monitoring/prometheus.yml
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: penstock
    static_configs:
      - targets: ["127.0.0.1:19095", "127.0.0.1:29095", "127.0.0.1:39095"]
    # Dashboards for kafka_exporter pick a cluster by its instance, so the nodes' shares get the same one.
    metric_relabel_configs:
      - source_labels: [__name__, job]
        regex: kafka_.*;(.*)
        target_label: instance
