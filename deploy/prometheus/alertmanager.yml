# Compose's Alertmanager. It shows alerts on its page, and tells nobody until the receiver names a destination.
route:
  receiver: operators
  group_by: [alertname]

receivers:
  - name: operators
