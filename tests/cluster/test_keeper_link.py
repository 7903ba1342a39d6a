import socket
import threading

import pytest

from gpupool.domain.errors import Forbidden
from gpupool.providers.keeper_link import ask, refusal


def test_a_refusal_is_heard_although_the_question_was_not(tmp_path):
    def refuse():
        with desk.accept()[0] as visitor:
            visitor.sendall(refusal(Forbidden("only root may do that")))

    with socket.create_server(path := str(tmp_path / "desk"), family=socket.AF_UNIX) as desk:
        threading.Thread(target=refuse, daemon=True).start()
        # More than a socket holds, so the desk always closes first.
        with pytest.raises(Forbidden, match="only root"):
            ask(path, "access", "x" * (8 << 20))
