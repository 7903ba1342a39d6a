# A chat model behind the gateway. It needs llama.cpp's llama-server, and a GGUF file.
#   gpupool apply -f examples/endpoint.yaml && gpupool wait chat
#   gpupool key create --endpoint chat
kind: endpoint
name: chat
project: chat
guarantee: chat-prod   # replicas fill it first, then take GPUs from shared work
gpus: 1                # for each replica
env:
  MODEL_FILE: model.gguf   # change this; a relative path starts at this file's folder
  LISTEN: 127.0.0.1        # 0.0.0.0 on Slurm, where the gateway is on another machine
# Only the gateway has the replica's key, so the server refuses callers that go around it.
command: |
  export LLAMA_API_KEY="$GPUPOOL_REPLICA_KEY"
  exec llama-server -m "$MODEL_FILE" --offline -c 2048 -np 2 --host "$LISTEN" --port "$PORT"
ready: /health
replicas: {min: 1, max: 4}
target_concurrency: 2  # open requests for each replica, as many as -np above
scale_down_after: 5m
