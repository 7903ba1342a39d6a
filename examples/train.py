"""A training job that survives eviction. Start it with a bare `torchrun train.py`, on any number of nodes.

Copy it and replace `build_model` and `batch_for`. The rest is what a job needs in order to lose nothing:

- On SIGTERM every rank finishes the same step, rank 0 saves, and all exit.
- It also saves now and then, because a node that fails sends no signal.
- It resumes from $GPUPOOL_CHECKPOINT_DIR, and ends with the weights of an undisturbed run.

torchrun passes SIGTERM on to its workers and kills them 30 s later, whatever the job's `grace`. If a step
and a save can take longer, raise both `grace` and TORCH_ELASTIC_SHUTDOWN_TIMEOUT (in seconds).
"""

import argparse
import hashlib
import os
import signal
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

CHECKPOINT = Path(os.environ.get("GPUPOOL_CHECKPOINT_DIR", "checkpoints")) / "checkpoint.pt"
FEATURES = 32
BATCH_SIZE = 64


def build_model():
    return nn.Sequential(nn.Linear(FEATURES, 128), nn.Tanh(), nn.Linear(128, 1))


def batch_for(step):
    """Depends only on the step and the rank, so a resumed run sees the same data."""
    generator = torch.Generator().manual_seed(step * dist.get_world_size() + dist.get_rank())
    inputs = torch.randn(BATCH_SIZE, FEATURES, generator=generator)
    return inputs, inputs[:, :4].sin().sum(dim=1, keepdim=True)


def compute_gradients(model, step):
    inputs, targets = (tensor.to(model.device) for tensor in batch_for(step))
    model.zero_grad()
    loss = nn.functional.mse_loss(model(inputs), targets)
    loss.backward()
    return loss.item()


def save(model, optimizer, step):
    if dist.get_rank() == 0:
        CHECKPOINT.parent.mkdir(parents=True, exist_ok=True)
        state = {"step": step, "model": model.module.state_dict(), "optimizer": optimizer.state_dict()}
        # Renamed into place, so that a kill in the middle leaves the previous checkpoint whole.
        draft = CHECKPOINT.with_suffix(".draft")
        with draft.open("wb") as file:
            torch.save(state, file)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(CHECKPOINT)
        # Tells gpupool how little an eviction would now cost.
        CHECKPOINT.with_name(".saved").touch()
        report(f"saved step {step}")
    # No rank may exit before the save is done: its torchrun would go too, and take the store with it.
    dist.barrier()


def resume(model, optimizer):
    """The number of steps already done. Only rank 0 reads, so that the ranks cannot disagree."""
    found = [None]
    if dist.get_rank() == 0 and CHECKPOINT.exists():
        found = [torch.load(CHECKPOINT, map_location="cpu")]
    dist.broadcast_object_list(found)
    [state] = found
    if state is None:
        return 0
    model.module.load_state_dict(state["model"])
    optimizer.load_state_dict(state["optimizer"])
    report(f"resumed at step {state['step']}")
    return state["step"]


def on_any_rank(flag, device):
    """A signal reaches each rank at a different moment, and they must all stop after the same step."""
    votes = torch.tensor(int(flag), device=device)
    dist.all_reduce(votes)
    return votes.item() > 0


def train(options, device):
    """Whether all the steps are done."""
    torch.manual_seed(0)
    model = DistributedDataParallel(build_model().to(device))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    # DDP regroups its gradients after its first pass, which changes the order of the sums and so their
    # rounding. With that pass thrown away, a step gives the same bits whether or not it follows a restart.
    compute_gradients(model, step=0)
    step = resume(model, optimizer)

    # Not earlier: until now there is nothing to save, and a rank waiting for its peers should just die.
    signals = []
    signal.signal(signal.SIGTERM, lambda number, frame: signals.append(number))

    while step < options.steps:
        step += 1
        loss = compute_gradients(model, step)
        optimizer.step()
        time.sleep(options.step_seconds)
        if step == 1 or step % options.log_every == 0:
            report(f"step {step} loss {loss:.4f}")
        must_stop = on_any_rank(bool(signals), device)
        if must_stop or step % options.save_every == 0 or step == options.steps:
            save(model, optimizer, step)
        if must_stop and step < options.steps:
            return False

    weights = b"".join(tensor.cpu().numpy().tobytes() for tensor in model.module.state_dict().values())
    report(f"weights sha256 {hashlib.sha256(weights).hexdigest()}")
    return True


def report(line):
    if dist.get_rank() == 0:
        print(line, flush=True)


def main():
    parser = argparse.ArgumentParser(description="Train a small model on synthetic data.")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--step-seconds", type=float, default=0, help="a pause, to stand for a heavier model")
    parser.add_argument("--save-every", type=int, default=100, metavar="STEPS")
    parser.add_argument("--log-every", type=int, default=10, metavar="STEPS")
    options = parser.parse_args()

    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
        dist.init_process_group("nccl", device_id=device)
    else:
        device = torch.device("cpu")
        # Rounding depends on the number of threads, and the next node may have another number of cores.
        torch.set_num_threads(1)
        dist.init_process_group("gloo")

    is_finished = train(options, device)
    dist.destroy_process_group()
    # An interrupted run must not look finished, even on a node that the signal never reached.
    sys.exit(0 if is_finished else 128 + signal.SIGTERM)


if __name__ == "__main__":
    main()
