# Compose's Prometheus. A service's name resolves to each of its containers, so scaled workers are found.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [rules.yml]

alerting:
  alertmanagers:
    - static_configs: [{targets: ["alertmanager:9093"]}]

scrape_configs:
  - job_name: agenttally-server
    authorization: {credentials_file: /tmp/read-token}
    static_configs: [{targets: ["server:7390"]}]
  - job_name: agenttally-worker
    dns_sd_configs: [{names: [worker], type: A, port: 7391, refresh_interval: 15s}]
