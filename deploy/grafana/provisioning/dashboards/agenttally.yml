apiVersion: 1
providers:
  - name: agenttally
    type: file
    options: {path: /etc/grafana/dashboards}
