"""Bugs to plant, at least one for each loop and each promise, with what the simulation must say of each."""

from dataclasses import replace
from typing import NamedTuple

from gpupool.cluster.keeper import admitting, retiring, upgrading, watching
from gpupool.control import loop, nodes, policy_change, routing
from gpupool.control.alerts import courier, cursors
from gpupool.control.books import closing
from gpupool.control.clusters import bookkeeper, foreign, pod_hours, pods, whereabouts
from gpupool.control.endpoints import slots, spare_replicas
from gpupool.control.flows import arrays, dependencies
from gpupool.control.remote import courier as upload_courier
from gpupool.control.remote import idleness, needs, shelf
from gpupool.control.repair import evacuation, spares, steps
from gpupool.control.telemetry import board, intake, strangers
from gpupool.control.work import progress, runs
from gpupool.domain.clusters.foreign_job import Resistance
from gpupool.domain.run import Outcome
from gpupool.ledger.measures import node_clock
from gpupool.ledger.money import charges
from gpupool.policy import autoscaler, decide, eviction, leaving, space, standing
from gpupool.policy.plan import Ground, Unclaim
from gpupool.store import pages, tallies


class Plant(NamedTuple):
    plant: object
    """Takes pytest's `monkeypatch`."""
    kind: str
    complaint: str


PLANTS = {}


def caught(kind, complaint):
    def note(plant):
        PLANTS[plant.__name__] = Plant(plant, kind, complaint)
        return plant

    return note


def _wrap(patch, owner, name, wrapper):
    original = getattr(owner, name)
    patch.setattr(owner, name, lambda *arguments, **options: wrapper(original, *arguments, **options))


def _skip(patch, owner, name):
    patch.setattr(owner, name, lambda *_: None)


# Promise 1


@caught("machine", "is on a GPU of")
def lend_idle_blocks(patch):
    def start(original, self, demand):
        for name, blocks in self._state.blocks.items():
            for block in blocks.values():
                if (
                    demand.ask.gpus
                    and demand.ask.team
                    and demand.ask.nodes == 1
                    and block.has_room_now(demand.ask)
                ):
                    lodger = demand._replace(ask=demand.ask._replace(guarantee=name))
                    self._moves.run(lodger, block.gpu_type, (block.carve(demand.ask),))
                    return True
        return original(self, demand)

    _wrap(patch, decide._Decision, "_start_in_block", start)


@caught("machine", "went unreported")
def overlook_strangers(patch):
    patch.setattr(strangers, "is_stranger", lambda *_: False)


# Promise 2


@caught("machine", "the ledger differs")
def end_runs_when_they_are_noticed(patch):
    _wrap(patch, loop.Pool, "record_end", lambda end, self, name, kind, _: end(self, name, kind, self.now_ms))


@caught("kubernetes", "the kept sum")
def keep_pages_that_late_facts_touch(patch):
    _skip(patch, pages, "discard")


@caught("machine", "January is charged")
def never_close_a_month(patch):
    _skip(patch, closing, "close_months")


@caught("machine", "do not add up")
def lose_a_cent(patch):
    _wrap(
        patch, charges, "apportion", lambda apportion, cents, weights: apportion(max(0, cents - 1), weights)
    )


@caught("cluster", "the ledger differs")
def read_no_accounting_from_before_the_last_look(patch):
    patch.setattr(bookkeeper, "_LOOK_BACK_MS", -60_000)


# Promise 3


@caught("machine", "a restart disturbed work")
def stop_all_work_at_a_start(patch):
    def stop_all(pool):
        for run in list(pool.runs.values()):
            runs.begin_stop(pool, run, runs.StopCause.RETIRED, "the control plane has started")

    patch.setattr(runs, "restore_grace", stop_all)


@caught("machine", "has no route")
def route_to_one_replica(patch):
    def routes_of(original, pool):
        routes = original(pool)
        return replace(
            routes, endpoints=tuple(replace(one, replicas=one.replicas[:1]) for one in routes.endpoints)
        )

    _wrap(patch, routing, "_routes_of", routes_of)


@caught("machine", "requests are miscounted")
def count_a_repeated_batch(patch):
    _wrap(
        patch,
        tallies.TallyStore,
        "add",
        lambda add, self, spool, serial, counted: (
            add(self, spool, serial, counted) or add(self, f"{spool} again {serial}", serial, counted)
        ),
    )


# Promise 4


@caught("machine", "unobserved hours are called known")
def call_unwatched_hours_free(patch):
    _skip(patch, nodes, "_note_blind_spell")


@caught("machine", "made up")
def show_old_readings(patch):
    patch.setattr(board.Latest, "is_fresh", lambda *_: True)


@caught("machine", "more energy is reported")
def count_repeated_readings(patch):
    patch.setattr(intake, "place", lambda clock, *rest: node_clock.place(clock._replace(until_ms=1), *rest))


# The loops


@caught("machine", "had finished, and ran again")
def rerun_what_finished(patch):
    _wrap(patch, runs, "judge", lambda judge, report, cause: (Outcome.LOST, judge(report, cause)[1]))


@caught("machine", "is owed its quota")
def never_reclaim(patch):
    original = standing.ground_for
    patch.setattr(
        eviction, "ground_for", lambda *pair: None if original(*pair) is Ground.QUOTA else original(*pair)
    )


@caught("machine", "lost the GPUs that were freed for it")
def drop_claims_at_once(patch):
    def redeem(self, claim):
        self._state.enqueue(self._state.remove(claim.demand.id, self._now_ms))
        self._plan.steps.append(Unclaim(claim.demand.id))

    patch.setattr(decide._Decision, "_redeem", redeem)


@caught("machine", "was put on the GPUs of")
def start_before_the_victim_has_gone(patch):
    patch.setattr(leaving, "_is_vacant", lambda *_: True)
    patch.setattr(
        space.Vacancy, "take", lambda self, placement, mask: setattr(self, "mask", self.mask & ~mask)
    )


@caught("cluster", "was touched before")
def touch_victims_first(patch):
    def act(original, self, actions):
        self._engine.cluster.evict(actions.victims)
        original(self, actions)

    _wrap(patch, loop.ControlLoop, "_act", act)


@caught("cluster", "and on record as")
def trust_the_planned_gpus_of_a_step(patch):
    patch.setattr(whereabouts, "_swap_in_holder", lambda pool, run, given: run)


@caught("machine", "one task too many")
def overlook_live_tasks(patch):
    def make_tasks(original, pool, *arguments):
        with patch.context() as blind:
            blind.setattr(pool, "tasks_of", lambda _: [])
            return original(pool, *arguments)

    _wrap(patch, arrays, "_make_tasks", make_tasks)


@caught("machine", "began before")
def wait_for_nothing(patch):
    patch.setattr(dependencies, "_serves", lambda *_: True)


@caught("machine", "has too few replicas")
def never_scale_up(patch):
    _wrap(patch, autoscaler.Autoscaler, "wanted", lambda wanted, *rest: min(1, wanted(*rest)))


@caught("machine", "is half updated")
def take_old_replicas_for_new(patch):
    def reconcile(original, pool, endpoint, replicas, wanted):
        return original(pool, endpoint, [one._replace(is_outgoing=False) for one in replicas], wanted)

    _wrap(patch, slots, "reconcile", reconcile)


@caught("machine", "the ledger has another priority")
def keep_low_for_a_spare_replica_that_is_taken_over(patch):
    def promote(original, *arguments):
        with patch.context() as silent:
            _skip(silent, runs, "record")
            original(*arguments)

    _wrap(patch, spare_replicas, "_promote", promote)


@caught("machine", "was called idle")
def call_all_gpus_idle(patch):
    patch.setattr(board, "is_busy", lambda *_: False)


@caught("machine", "was called stalled")
def read_no_logs(patch):
    patch.setattr(progress, "last_bytes", lambda engine, source, before: before)


@caught("machine", "alerts were lost")
def pass_over_alerts_that_could_not_be_sent(patch):
    def back_off(original, self, *arguments):
        with self._pool.changing():
            cursors.skip_history(self._pool, [self._channel])
        return original(self, *arguments)

    _wrap(patch, courier.Courier, "_back_off", back_off)


def _arrange(patch, **changes):
    _wrap(patch, pods, "arrangement", lambda arrangement, pool: replace(arrangement(pool), **changes))


@caught("kubernetes", "is not fenced")
def taint_no_node(patch):
    _arrange(patch, guarantees={})


@caught("kubernetes", "stay on a guarantee's node")
def evict_no_pod(patch):
    _arrange(patch, victims=frozenset())


@caught("kubernetes", "was evicted for no guarantee")
def evict_pods_for_any_work(patch):
    def demand_of(original, foreigner):
        return original(foreigner._replace(job=foreigner.job._replace(resistance=Resistance.NONE)))

    _wrap(patch, foreign, "demand_of", demand_of)


@caught("kubernetes", "was given a pod's GPUs")
def count_one_gpu_of_each_pod(patch):
    def seat(original, pool, job):
        original(pool, job._replace(gpus=1))
        pool.foreign[job.id] = pool.foreign[job.id]._replace(job=job)

    _wrap(patch, pods, "_seat", seat)


@caught("kubernetes", "is in the ledger twice")
def bill_pods_anew_after_a_restart(patch):
    patch.setattr(pod_hours, "POD_PREFIX", "none-")


@caught("kubernetes", "is billed after its end")
def bill_pods_through_an_outage(patch):
    _wrap(patch, pod_hours.PodHours, "record", lambda record, self, since_ms, _: record(self, since_ms, None))


@caught("remote", "waits for its upload for ever")
def take_any_try_for_a_delivery(patch):
    def attempt(original, self, where, delivery):
        original(self, where, delivery)
        delivery.is_done = True

    _wrap(patch, upload_courier.Courier, "_attempt", attempt)


@caught("remote", "were pruned under it")
def prune_the_version_that_still_serves(patch):
    patch.setattr(needs, "of_endpoint", lambda pool, workload_id: {"none"})


@caught("remote", "work still needs it")
def remove_uploads_of_live_work(patch):
    patch.setattr(needs, "of_live_work", lambda pool: set())


@caught("remote", "is kept for ever")
def never_tidy_the_shelf(patch):
    _skip(patch, shelf.Shelf, "tidy")


@caught("remote", "was stopped in its time")
def overlook_visits(patch):
    _skip(patch, idleness.Idleness, "note_use")


@caught("remote", "was stopped in its time")
def overlook_a_shells_busy_gpus(patch):
    _skip(patch, idleness.Idleness, "_is_busy")


@caught("remote", "idles on")
def call_every_shell_busy(patch):
    patch.setattr(idleness.Idleness, "_is_busy", lambda *_: True)


@caught("remote", "idles on")
def take_any_reading_for_use_of_a_shell(patch):
    patch.setattr(idleness, "is_busy", lambda *_: True)


@caught("cluster-repair", "has left its groundwork")
def apply_a_policy_without_its_groundwork(patch):
    def with_kept_settings(original, pool, *arguments):
        with patch.context() as bare:
            bare.setattr(pool, "groundwork", None)
            return original(pool, *arguments)

    _wrap(patch, policy_change, "with_kept_settings", with_kept_settings)


@caught("repair", "was put on the GPUs of")
def repair_under_work(patch):
    patch.setattr(evacuation, "is_empty", lambda *_, **__: True)


@caught("repair", "stuck")
def never_return_a_node(patch):
    _skip(patch, steps, "_return")


@caught("repair", "stuck")
def keep_spares_from_a_job_that_needs_them(patch):
    patch.setattr(spares, "_needed_by_work", lambda *_: set())


@caught("keeper", "was deleted under its work")
def delete_without_draining(patch):
    patch.setattr(retiring, "_is_drained", lambda *_: True)


@caught("keeper", "a machine is paid for")
def forget_launches_that_were_given_up(patch):
    def read_machines(original, keeper):
        keeper.roster.abandoned_keys = {}
        original(keeper)

    _wrap(patch, watching, "_read_machines", read_machines)


@caught("keeper", "a credential is valid")
def keep_tokens_whose_answer_was_lost(patch):
    _skip(patch, admitting, "_revoke_unheld")


@caught("keeper", "the upgrade is stuck")
def never_finish_an_upgrade(patch):
    _skip(patch, upgrading.Upgrades, "_finish")
