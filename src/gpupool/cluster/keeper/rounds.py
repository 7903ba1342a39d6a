"""One round of all that the keeper does by itself. Each part compares what is with what should be."""

from gpupool.cluster.keeper import admitting, launching, remedies, retiring, scaling, slurm_accounts, watching
from gpupool.cluster.keeper.keeper import Keeper
from gpupool.cluster.keeper.upgrading import Upgrades
from gpupool.domain.errors import PoolError


def look_at_pool(keeper: Keeper) -> None:
    try:
        nodes = {one.name: one for one in keeper.pool.nodes()}
    except PoolError:
        nodes = None
    if (nodes or {}).keys() != (keeper.nodes or {}).keys():
        keeper.since_ms["change"] = keeper.clock()
    keeper.nodes = nodes


def take_round(keeper: Keeper, upgrades: Upgrades) -> None:
    if keeper.roster.is_winding_down:
        return
    look_at_pool(keeper)
    own = {
        "taking in machines": admitting.take_surveys,
        "Slurm's layout": admitting.publish_layout,
        "certificates": admitting.renew_certificates,
        "the upgrade": lambda _: upgrades.advance(),
    }
    with_pool = {
        "the restored record": admitting.make_up_for_restore,
        "applying the policy": admitting.apply_policy,
        "credentials": admitting.give_credentials,
        "removing nodes": retiring.retire,
        "clearing nodes for maintenance": remedies.clear_for_maintenance,
        "watching Slurm": slurm_accounts.keep_current,
    }
    with_cloud = {
        "watching the cloud": watching.watch,
        "replacing machines": remedies.follow,
        "autoscaling": scaling.autoscale,
        "launching": launching.launch_missing,
    }
    parts = own | (with_pool if keeper.nodes is not None else {}) | (with_cloud if keeper.spec.cloud else {})
    for what, part in parts.items():
        with keeper.noting(what):
            part(keeper)
