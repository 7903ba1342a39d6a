# The policy of one server with 8 GPUs, shared by two teams.
#   gpupool up -f examples/pool.yaml                      on the server
#   gpupool up -f examples/pool.yaml --virtual-gpus 2x4   on any machine
kind: pool
name: example

# What the GPUs cost, busy or not. The price is an example: put in your contract's.
commitments:
  server: {gpus: 8, start: 2026-01-01, end: 2031-01-01, price_per_gpu_hour: 2.10, currency: USD}

# A team can always get its quota back. Beyond it, it borrows idle GPUs, up to its limit.
teams:
  product: {projects: [chat], members: [operator], quota: 2, max_priority: serving}
  research: {projects: [llm, vision], members: [trainer, evaluator], quota: 4, limit: 6}

# Never lent to other work, even while idle. Quotas do not include these GPUs.
guarantees:
  chat-prod: {project: chat, gpus: 2}

# What containers may mount: each folder and all below it. Add :ro to one that they may only read.
containers:
  allowed_mounts: [/models]

# In a shared pool (`sudo gpupool up --shared`), give each guarantee a `run_as`, and each member a Unix user:
# users:
#   trainer: {unix_user: trainer}
