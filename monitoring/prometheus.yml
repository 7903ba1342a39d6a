# Make the token with: gpupool token create --user prometheus --role viewer > gpupool.token
global:
  scrape_interval: 30s
  evaluation_interval: 30s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: gpupool
    authorization:
      credentials_file: gpupool.token
    static_configs:
      - targets: ["127.0.0.1:8470"] # the `api` line of `gpupool status`
