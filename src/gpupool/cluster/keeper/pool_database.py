"""The format of the pool's database. This runs as the service user, whose files root must not trust."""

from gpupool.home import Home
from gpupool.store.copies import revision_of_file


def main() -> None:
    print(revision_of_file(Home.from_environment().database), end="")
