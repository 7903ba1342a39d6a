# SGLang in a container, on two GPUs a replica. Checked against SGLang's manual, and not run.
#   gpupool secret set HF_TOKEN --project chat
#   gpupool apply -f examples/sglang.yaml && gpupool wait sglang
kind: endpoint
name: sglang
project: chat
models: [meta-llama/Llama-3.1-8B-Instruct]   # what clients send as `model`
gpus: 2                                      # as many as --tp-size
image: lmsysorg/sglang:latest   # pin a version; Podman may need the registry's name in front
mounts: [/models:/models]       # it must exist, and be among the pool's `allowed_mounts`
secrets: [HF_TOKEN]
env:
  HF_HOME: /models/huggingface  # so that a download outlasts the container
  LISTEN: 127.0.0.1             # 0.0.0.0 on Slurm, where the gateway is on another machine
# Only the gateway has the replica's key. A file that goes with the container keeps it off the command line.
command: |
  umask 077; printf 'api-key: "%s"\n' "$GPUPOOL_REPLICA_KEY" > /tmp/key.yaml; umask 022
  exec python3 -m sglang.launch_server --config /tmp/key.yaml --host "$LISTEN" --port "$PORT" \
    --model-path meta-llama/Llama-3.1-8B-Instruct --tp-size 2
ready: /health
ready_timeout: 30m              # the first start pulls the image and downloads the model
replicas: {min: 1, max: 3}
target_concurrency: 32
