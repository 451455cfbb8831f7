apiVersion: 1
providers:
  - name: fermtwin
    folder: fermtwin
    type: file
    options:
      path: /etc/grafana/dashboards
