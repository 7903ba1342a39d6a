"""`gpupool diagnose`."""

from pathlib import Path

import click

from gpupool.cli.file_options import FILE, pool_in
from gpupool.cli.terminal import json_option, print_json, print_page, warn
from gpupool.domain.errors import InvalidInput, did_you_mean

_FOLDER = click.Path(path_type=Path, exists=True, file_okay=False)


@click.command(short_help="Judge this node's health, or saved logs and test output.")
@click.argument("files", nargs=-1, type=FILE, metavar="[FILE]...")
@click.option("-f", "--file", "pool_file", type=FILE, help="A pool's policy, for its `health` section.")
@click.option("--gpu-type", metavar="TYPE", help="Which of health.expect holds. Default: by the GPUs' model.")
@click.option("--since", metavar="DURATION", help="How much of this node's kernel log counts. Default: 24h.")
@click.option("--timeout", metavar="DURATION", help="For the driver, and for each script. Default: 30s.")
@click.option("--root", type=_FOLDER, metavar="DIR", help="Where a container has the node's /. Default: /.")
@json_option
def diagnose(
    files: tuple[Path, ...],
    pool_file: Path | None,
    gpu_type: str | None,
    since: str | None,
    timeout: str | None,
    root: Path | None,
    as_json: bool,
) -> None:
    """Judge this node, or saved files: what is wrong, the evidence, and what to do. It changes nothing.

    It reads kernel logs, and the output of `nvidia-smi -q`, `nvidia-smi nvlink -s`, `dcgmi diag -j`,
    dcgm-exporter, ibstat and nccl-tests. It needs no server, and exits with 0 whatever the verdict.
    """
    from gpupool.domain.specs.health import Health
    from gpupool.health import verdict
    from gpupool.health.profiles import Profiles
    from gpupool.readers.file_names import check_stdin_once

    if files and (since or timeout or root):
        raise InvalidInput("--since, --timeout and --root are for this node. Leave them out, or the files")
    check_stdin_once([*files, *filter(None, [pool_file])])
    site = pool_in(pool_file).health if pool_file else Health()
    if gpu_type and (gpu_type := gpu_type.lower()) not in site.expect:
        raise InvalidInput(
            f"health.expect in -f has no type '{gpu_type}'.{did_you_mean(gpu_type, site.expect)}"
        )
    profiles = Profiles(site, gpu_type)
    if files:
        from gpupool.readers.health.files import examine_file

        examinations = [examine_file(path, profiles) for path in dict.fromkeys(files)]
    else:
        from gpupool.agent.health.this_node import examine_this_node

        since_ms, timeout_ms = (
            _duration_ms("--since", since or "24h"),
            _duration_ms("--timeout", timeout or "30s"),
        )
        examinations = [examine_this_node(root or Path("/"), profiles, since_ms, timeout_ms / 1000)]
    diagnosis = verdict.diagnose(examinations, site)
    warn(diagnosis.warnings)
    if as_json:
        print_json(diagnosis)
    else:
        from gpupool.reports.diagnosis import diagnosis_page

        print_page(diagnosis_page(diagnosis))


def _duration_ms(option: str, written: str) -> int:
    from gpupool.domain.units import SECOND_MS, parse_duration_ms

    try:
        duration_ms = parse_duration_ms(written)
    except ValueError as error:
        raise InvalidInput(f"{option}: {error}") from None
    if duration_ms < SECOND_MS:
        raise InvalidInput(f"{option} takes 1s or more")
    return duration_ms
