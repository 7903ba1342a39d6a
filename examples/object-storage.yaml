# A job that reads its data from a bucket, mounted as a folder. Its nodes need rclone and FUSE (fusermount3).
#   gpupool secret set AWS_ACCESS_KEY_ID --project llm && gpupool secret set AWS_SECRET_ACCESS_KEY --project llm
#   gpupool apply -f examples/object-storage.yaml && gpupool logs -f read-bucket
# It was run once by hand, as root on the local engine, with rclone 1.73 against `rclone serve s3` on loopback:
# to its end, and stopped midway. It has not run against a cloud's storage, on Slurm or in a container.
kind: job
name: read-bucket
project: llm
gpus: 1
secrets: [AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY]
env:
  BUCKET: datasets                          # change these two
  RCLONE_S3_ENDPOINT: https://s3.example.com
  RCLONE_S3_PROVIDER: Other                 # or AWS, Ceph, Minio and so on
  RCLONE_S3_ENV_AUTH: true
# The mount is made on each of the job's nodes, and goes at the run's end or its SIGTERM. So it is read-only:
# save to $GPUPOOL_CHECKPOINT_DIR, and `rclone copy` results at the end.
command: |
  set -e
  export DATA="$(mktemp -d)"
  trap 'fusermount3 -quz "$DATA" || true; rmdir "$DATA"' EXIT
  trap 'exit 143' TERM   # so that a stop or an eviction unmounts too
  rclone mount ":s3:$BUCKET" "$DATA" --read-only --daemon
  find "$DATA" -type f -exec sha256sum {} +   # your program goes here, without `exec`
