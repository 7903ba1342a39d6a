# vLLM on two GPUs a replica. It needs `vllm` on your PATH. Checked against vLLM's manual, and not run.
#   gpupool secret set HF_TOKEN --project chat
#   gpupool apply -f examples/vllm.yaml && gpupool wait vllm
kind: endpoint
name: vllm
project: chat
models: [Qwen/Qwen3-8B]   # what clients send as `model`; vLLM must know it by the same name
gpus: 2                   # as many as --tensor-parallel-size
secrets: [HF_TOKEN]
env:
  LISTEN: 127.0.0.1       # 0.0.0.0 on Slurm, where the gateway is on another machine
# Only the gateway has the replica's key. vLLM asks for it under /v1, but not on every route: /invocations
# and /tokenize stay open, so on Slurm also have a firewall keep others from the nodes' ports.
command: |
  export VLLM_API_KEY="$GPUPOOL_REPLICA_KEY"
  exec vllm serve Qwen/Qwen3-8B --tensor-parallel-size 2 --max-model-len 8192 --host "$LISTEN" --port "$PORT"
ready: /health
ready_timeout: 30m        # the first start downloads the model
replicas: {min: 1, max: 3}
target_concurrency: 32
