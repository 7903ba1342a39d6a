"""What the pool writes on the cluster's objects. They are all that the engine remembers."""

GPU = "nvidia.com/gpu"
CONTAINER = "work"

POOL = "gpupool/pool"
"""A label, with the id of the pool whose pod or secret it is."""
FINALIZER = "gpupool/result"
"""Keeps a pod until its end is in the pool's record."""

TASK = "gpupool/task"
"""An annotation that never changes: which task of which run the pod is."""
MASTER = "gpupool/master"
"""An annotation with the first pod's address, set once the whole gang is up. The command waits for it."""
STOP = "gpupool/stop"
"""An annotation with the time at which a job with a long grace was asked to stop. Its pod watches it."""
VERDICT = "gpupool/verdict"
"""An annotation that says why the engine itself gave the pod up."""

GUARANTEE = "gpupool/guarantee"
"""The taint of a guarantee's nodes."""
CORDON = "gpupool/cordon"
"""An annotation on the nodes that the pool has cordoned, with the reason."""
ADMISSION_POLICY = "gpupool-guarantees"
