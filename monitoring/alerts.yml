groups:
  - name: gpupool
    rules:
      - alert: GpupoolDown
        expr: up{job="gpupool"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped. If it is down, jobs go on but nothing starts or scales"

      - alert: GpupoolGuaranteeBreached
        expr: gpupool_guarantee_stranger_gpus > 0
        labels: {severity: critical}
        annotations:
          summary: "A stranger's process is on {{ $value }} of the GPUs of guarantee {{ $labels.guarantee }}"

      - alert: GpupoolGuaranteeShort
        expr: gpupool_guarantee_gpus - gpupool_guarantee_held_gpus > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Guarantee {{ $labels.guarantee }} lacks {{ $value }} of its GPUs"

      - alert: GpupoolGpusHeldIdle
        expr: count by (instance, project, workload) (gpupool_gpu_idle_seconds > 3600)
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.workload }} of {{ $labels.project }} has left {{ $value }} of its GPUs idle for an hour"

      - alert: GpupoolReadingsMissing
        expr: gpupool_unread_gpus > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} has no readings of {{ $value }} of its GPUs. `gpupool status` says why"

      - alert: GpupoolGpusDown
        expr: sum by (instance, gpu_type) (gpupool_gpus{bucket="down"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} of the {{ $labels.gpu_type }} GPUs are down"

      - alert: GpupoolGpuHot
        expr: max by (instance, node, gpu) (gpupool_gpu_temperature_celsius) >= 87
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.node }} is at {{ $value }} C"

      - alert: GpupoolLongWait
        expr: gpupool_oldest_waiting_seconds{priority!="low"} > 12 * 3600
        labels: {severity: warning}
        annotations:
          summary: "A {{ $labels.priority }} job of {{ $labels.team }} waits, 12 hours after it was submitted"

      # Refusals, such as 429, are no errors.
      - alert: GpupoolEndpointErrors
        expr: >
          sum by (instance, project, endpoint) (rate(gpupool_endpoint_requests_total{status=~"5.."}[5m]))
          / sum by (instance, project, endpoint) (rate(gpupool_endpoint_requests_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.endpoint }} of {{ $labels.project }} fails {{ $value | humanizePercentage }} of its requests"

      # Longer than a replica may take to get ready, by default.
      - alert: GpupoolEndpointShort
        expr: gpupool_endpoint_replicas - gpupool_endpoint_ready_replicas > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.endpoint }} of {{ $labels.project }} lacks {{ $value }} of its replicas. `gpupool show` says why"

      # By the day that notice is due, or else by its end.
      - alert: GpupoolRenewalDue
        expr: >
          ceil(((gpupool_commitment_notice_by_timestamp_seconds or gpupool_commitment_end_timestamp_seconds)
          - time()) / 86400) > 0 <= 30
        labels: {severity: info}
        annotations:
          summary: "Decide on commitment {{ $labels.commitment }} within {{ $value }} days"
