# gpupool apply -f examples/ray/job.yaml, from a shell that has `ray` on its PATH.
kind: job
name: estimate
project: llm
nodes: 2
gpus: 2
ray: true
# setup: . .venv/bin/activate
workdir: .
command: python estimate.py --rounds 100
grace: 60s
