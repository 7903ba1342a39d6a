"""The bench on a lab's Kubernetes, where each task is a pod."""

import contextlib
from dataclasses import replace

from gpupool.domain.container import Container
from gpupool.domain.errors import Unavailable
from gpupool.engines.kubernetes.engine import KubernetesEngine
from tests.engines.bench import Bench
from tests.support.waiting import eventually


@contextlib.contextmanager
def pod_bench(rig, folder, **section):
    with rig.lab.entered():
        bench = PodBench(rig, folder, section)
        try:
            yield bench
        finally:
            bench.engine.close()
            rig.lab.reset()


class PodBench(Bench):
    is_local = False

    def __init__(self, rig, folder, section):
        self.rig, self.lab = rig, rig.lab
        super().__init__(lambda: KubernetesEngine(rig.section(**section), folder / "engine"), folder)

    def launch(self, command, nodes=1, gpus=(0,), **changes):
        launch = super().launch(command, nodes, gpus)
        # Secrets and checkpoints outlast a bench. The tests' folders and Python are root's.
        own = f"{self.folder.parent.name}-{self.folder.name}".replace("_", "-").lower()[-30:].lstrip("-")
        ids = {name: f"{own}-{getattr(launch, name)}" for name in ("run_id", "workload_id")}
        return replace(launch, **{**ids, "unix_user": "0", "container": Container(self.lab.image), **changes})

    def places(self, launch):
        return launch.placements

    def is_available(self):
        with contextlib.suppress(Unavailable):
            return bool(self.engine.observe())

    def pod(self, launch, rank=0):
        name = f"{launch.run_id}-{rank}"
        return eventually(lambda: self.rig.pods().get(name), f"pod {name}")
