# A training job that saves when it is evicted, and resumes. It needs PyTorch.
#   gpupool apply -f examples/job.yaml && gpupool logs -f train
kind: job
name: train
project: llm
gpus: 2      # on each node; add `nodes: 2` on a pool that has them
# torchrun needs no options: the pool tells it the nodes, the ranks and the address.
command: torchrun train.py --steps 1000 --step-seconds 0.05
workdir: .   # relative to this file
grace: 30s   # between SIGTERM and SIGKILL: its time to save
retries: 1   # after a failure; an eviction never counts
