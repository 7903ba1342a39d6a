# A batch of evaluations against the endpoint of ../endpoint.yaml, which serves production meanwhile.
#   gpupool key create --endpoint chat --priority low | gpupool secret set EVALUATION_KEY --project chat
#   gpupool apply -f examples/evaluations/evaluations.yaml && gpupool wait score && gpupool logs score
# The key's requests wait behind production's, and add replicas only on GPUs that are free.
kind: job
name: evaluate
project: chat
array: 4          # each task takes every fourth question
max_parallel: 2
after: chat       # once the endpoint is ready
gpus: 0           # the endpoint has the GPUs
cpus: 0.5
priority: low
retries: 2
secrets: EVALUATION_KEY
env:
  GATEWAY: http://127.0.0.1:8480   # change this to the gateway that `gpupool status` names
  MODEL: chat
command: python3 evaluate.py questions.jsonl results
workdir: .        # on a cluster, a folder that the nodes share
---
kind: job
name: score
project: chat
after: evaluate   # once every task has succeeded
gpus: 0
cpus: 0.5
command: python3 score.py questions.jsonl results
workdir: .
