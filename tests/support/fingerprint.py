"""A policy state as a plain value, to compare one that events built with one built from scratch."""


def _space(space):
    return space.is_open, space.now.mask, space.now.room, space.later.mask, space.later.room, space.tenants


def _holding(holding):
    ask, phase = holding.demand.ask, holding.phase
    return (
        ask.team,
        ask.priority,
        ask.total_gpus,
        holding.placements,
        phase,
        holding.block,
        holding.deadline_ms,
    )


def fingerprint(state):
    return {
        "holdings": {name: _holding(holding) for name, holding in state.holdings.items()},
        "lines": state.queue.lines,
        "heads": {ask: head.id for ask, head in state.queue.heads.items()},
        "nodes": {name: _space(space) for name, space in state.nodes.items()},
        "blocks": {name: _space(space) for blocks in state.blocks.values() for name, space in blocks.items()},
        "indexes": {
            gpu_type: (
                index.free_gpus,
                {free: names for free, names in enumerate(index.by_free_gpus) if names},
            )
            for gpu_type, index in state.indexes.items()
        },
        "accounts": {
            key: (
                one.active,
                one.unentitled,
                one.active_gpus,
                one.gpus_now,
                one.gpus_later,
                one.quota,
                one.limit,
            )
            for key, one in state.accounts.items()
            if one.active or one.unentitled or one.gpus_now or one.gpus_later
        },
        "evictable": {key: held for key, held in state.evictable.items() if held},
        "with_time_limits": state.with_time_limits,
        "claims": state.claims,
        "stopping": state.stopping,
        "siblings": state.sibling_nodes,
    }
