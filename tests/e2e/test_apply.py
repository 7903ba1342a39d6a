"""Several specs at once: a refusal leaves the pool as it was."""

import pytest

pytestmark = pytest.mark.slow

POLICY = "kind: pool\nteams: {research: {projects: [llm]}}\n"
NEW_POLICY = POLICY + "guarantees: {prod: {project: llm, gpus: 1}}\n"
JOB = "kind: job\nname: fine\nproject: llm\ncommand: sleep 60\n"
TOO_WIDE = "kind: job\nname: wide\nproject: llm\ncommand: sleep 60\ngpus: 99\n"


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ([f"{NEW_POLICY}---\n{TOO_WIDE}"], "0.yaml:1: a pool's spec must be applied alone"),
        ([JOB, NEW_POLICY], "1.yaml:1: a pool's spec must be applied alone"),
        ([NEW_POLICY, POLICY], "must be applied alone"),
        ([f"{JOB}---\n{TOO_WIDE}"], "it can never fit"),
    ],
)
def test_specs_that_are_refused_together_change_nothing(pool, files, words):
    flags = [word for at, text in enumerate(files) for word in ("-f", pool.write(f"{at}.yaml", text))]
    assert words in pool.gpupool("apply", *flags, status=2).stderr
    assert (pool.client.status().guarantees, pool.client.workloads(ended=10)) == ([], [])


def test_ps_names_an_unknown_project(pool):
    done = pool.gpupool("ps", "--project", "lm", status=2)
    assert "unknown project 'lm'. Did you mean 'llm'?" in done.stderr
