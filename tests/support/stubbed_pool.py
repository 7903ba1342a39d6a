from tests.support.live_pool import FREE_PORTS, LivePool
from tests.support.nvml_stub import NvmlStub, StubGpu
from tests.support.waiting import eventually


class StubbedPool(LivePool):
    """A real pool on this machine, whose driver is the stub: GPU-0 to GPU-3."""

    def up(self, policy=None):
        self.stub = NvmlStub(self.folder)
        self.env |= self.stub.environment([StubGpu(f"GPU-{n}", bus=n + 1, minor=n) for n in range(4)])
        self.env.pop("CUDA_VISIBLE_DEVICES", None)
        file = ["-f", self.write("pool.yaml", policy)] if policy else []
        self.gpupool("up", "--detach", *FREE_PORTS, *file)
        self.gpu(0, utilization=0)
        return self

    def gpu(self, index, **wanted):
        """Waits for `top` to show these values, and returns the GPU."""

        def shown():
            gpu = self.client.gpus().gpus[index]
            return all(getattr(gpu, key) == value for key, value in wanted.items()) and gpu

        return eventually(shown, f"GPU {index} to have {wanted}")

    def start_job(self, name, **options):
        """Returns its process's id and its GPU's index."""
        self.submit(name, f"echo $$ > {name}.pid; exec sleep 600", **options)
        (pid,) = eventually(lambda: self.lines(f"{name}.pid"))
        return int(pid), self.until(name, state="running").runs[0].placements[0].gpus[0]
