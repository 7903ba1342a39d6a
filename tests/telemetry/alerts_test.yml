# For `promtool test rules`. Each rule has series that must fire it, and series that must not.
rule_files: [../../monitoring/alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="gpupool",instance="a"}', values: 0x40}
      - {series: 'up{job="gpupool",instance="restarted"}', values: 1x37 0 0 0}
      - {series: 'gpupool_guarantee_stranger_gpus{guarantee="prod"}', values: 0x39 1}
      - {series: 'gpupool_guarantee_stranger_gpus{guarantee="safe"}', values: 0x40}
      - {series: 'gpupool_guarantee_gpus{guarantee="prod"}', values: 8x40}
      - {series: 'gpupool_guarantee_held_gpus{guarantee="prod"}', values: 6x40}
      - {series: 'gpupool_guarantee_gpus{guarantee="moving"}', values: 8x40}
      - {series: 'gpupool_guarantee_held_gpus{guarantee="moving"}', values: 8x37 6 6 6}
      - {series: 'gpupool_gpu_idle_seconds{project="llm",workload="nap",gpu="0"}', values: 3000+60x40}
      - {series: 'gpupool_gpu_idle_seconds{project="llm",workload="nap",gpu="1"}', values: 3000+60x40}
      - {series: 'gpupool_gpu_idle_seconds{project="llm",workload="loading",gpu="2"}', values: 0+60x40}
      - {series: 'gpupool_unread_gpus{node="n1"}', values: 8x40}
      - {series: 'gpupool_unread_gpus{node="n2"}', values: 0x40}
      - {series: 'gpupool_gpus{gpu_type="h100",bucket="down"}', values: 8x40}
      - {series: 'gpupool_gpus{gpu_type="a100",bucket="down"}', values: 0x40}
      - {series: 'gpupool_gpus{gpu_type="a100",bucket="free"}', values: 8x40}
      - {series: 'gpupool_gpu_temperature_celsius{node="n1",gpu="0"}', values: 90x40}
      - {series: 'gpupool_gpu_temperature_celsius{node="n1",gpu="1"}', values: 70x40}
      - {series: 'gpupool_oldest_waiting_seconds{team="t",priority="high"}', values: 50000x40}
      - {series: 'gpupool_oldest_waiting_seconds{team="t",priority="normal"}', values: 500x40}
      - {series: 'gpupool_oldest_waiting_seconds{team="t",priority="low"}', values: 50000x40}
      - {series: 'gpupool_commitment_notice_by_timestamp_seconds{commitment="noticed"}', values: 864000x40}
      - {series: 'gpupool_commitment_end_timestamp_seconds{commitment="noticed"}', values: 8640000x40}
      - {series: 'gpupool_commitment_end_timestamp_seconds{commitment="ending"}', values: 1728000x40}
      - {series: 'gpupool_commitment_end_timestamp_seconds{commitment="long"}', values: 8640000x40}
      - {series: 'gpupool_commitment_end_timestamp_seconds{commitment="over"}', values: 60x40}
      - {series: 'gpupool_endpoint_requests_total{project="chat",endpoint="broken",status="2xx"}', values: 0+90x40}
      - {series: 'gpupool_endpoint_requests_total{project="chat",endpoint="broken",status="502"}', values: 0+10x40}
      - {series: 'gpupool_endpoint_requests_total{project="chat",endpoint="full",status="429"}', values: 0+99x40}
      - {series: 'gpupool_endpoint_requests_total{project="chat",endpoint="full",status="5xx"}', values: 0+1x40}
      - {series: 'gpupool_endpoint_requests_total{project="chat",endpoint="quiet",status="5xx"}', values: 7x40}
      - {series: 'gpupool_endpoint_replicas{project="chat",endpoint="broken"}', values: 4x40}
      - {series: 'gpupool_endpoint_ready_replicas{project="chat",endpoint="broken"}', values: 1x40}
      - {series: 'gpupool_endpoint_replicas{project="chat",endpoint="full"}', values: 2x20 4x20}
      - {series: 'gpupool_endpoint_ready_replicas{project="chat",endpoint="full"}', values: 2x40}
    alert_rule_test:
      - eval_time: 40m
        alertname: GpupoolDown
        exp_alerts:
          - exp_labels: {severity: warning, job: gpupool, instance: a}
            exp_annotations: {summary: "a cannot be scraped. If it is down, jobs go on but nothing starts or scales"}
      - eval_time: 40m
        alertname: GpupoolGuaranteeBreached
        exp_alerts:
          - exp_labels: {severity: critical, guarantee: prod}
            exp_annotations: {summary: "A stranger's process is on 1 of the GPUs of guarantee prod"}
      - eval_time: 40m
        alertname: GpupoolGuaranteeShort
        exp_alerts:
          - exp_labels: {severity: critical, guarantee: prod}
            exp_annotations: {summary: "Guarantee prod lacks 2 of its GPUs"}
      - eval_time: 40m
        alertname: GpupoolGpusHeldIdle
        exp_alerts:
          - exp_labels: {severity: warning, project: llm, workload: nap}
            exp_annotations: {summary: "nap of llm has left 2 of its GPUs idle for an hour"}
      - eval_time: 40m
        alertname: GpupoolReadingsMissing
        exp_alerts:
          - exp_labels: {severity: warning, node: n1}
            exp_annotations: {summary: "n1 has no readings of 8 of its GPUs. `gpupool status` says why"}
      - eval_time: 40m
        alertname: GpupoolGpusDown
        exp_alerts:
          - exp_labels: {severity: warning, gpu_type: h100}
            exp_annotations: {summary: "8 of the h100 GPUs are down"}
      - eval_time: 40m
        alertname: GpupoolGpuHot
        exp_alerts:
          - exp_labels: {severity: warning, node: n1, gpu: "0"}
            exp_annotations: {summary: "GPU 0 of n1 is at 90 C"}
      - eval_time: 40m
        alertname: GpupoolLongWait
        exp_alerts:
          - exp_labels: {severity: warning, team: t, priority: high}
            exp_annotations: {summary: "A high job of t waits, 12 hours after it was submitted"}
      - eval_time: 40m
        alertname: GpupoolEndpointErrors
        exp_alerts:
          - exp_labels: {severity: critical, project: chat, endpoint: broken}
            exp_annotations: {summary: "broken of chat fails 10% of its requests"}
      - eval_time: 40m
        alertname: GpupoolEndpointShort
        exp_alerts:
          - exp_labels: {severity: warning, project: chat, endpoint: broken}
            exp_annotations: {summary: "broken of chat lacks 3 of its replicas. `gpupool show` says why"}
      - eval_time: 40m
        alertname: GpupoolRenewalDue
        exp_alerts:
          - exp_labels: {severity: info, commitment: noticed}
            exp_annotations: {summary: "Decide on commitment noticed within 10 days"}
          - exp_labels: {severity: info, commitment: ending}
            exp_annotations: {summary: "Decide on commitment ending within 20 days"}
