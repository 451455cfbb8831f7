global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [rules.yml]

scrape_configs:
  - job_name: fermtwin # the rules and dashboards rely on this name
    authorization:
      credentials_file: /run/secrets/metrics_token
    static_configs:
      - targets: [fermtwin:8750] # every worker, since each reports only its own tanks
