"""BMCs unlike the emulator, played by a small server behind sushy."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from gpupool.domain.errors import InvalidInput, PoolError, Unavailable
from gpupool.domain.specs.provider import OnPrem
from gpupool.providers.onprem import redfish
from gpupool.providers.onprem.driver import OnPremProvider
from gpupool.providers.protocol import Request

PASSWORD = "pässword€"
SYSTEMS = "/redfish/v1/Systems"
OUTCOMES = {"ForceOff": ["On", "PoweringOff", "Off"], "On": ["Off", "On"]}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        bmc, path = self.server, self.path.rstrip("/")
        if path == "/redfish/v1":
            return self._answer(200, bmc.root)
        if path == SYSTEMS:
            members = [{"@odata.id": f"{SYSTEMS}/{one}"} for one in bmc.systems]
            return self._answer(200, {"Name": "Systems", "Members": members})
        reset = {"target": f"{path}/Reset", "ResetType@Redfish.AllowableValues": bmc.listed}
        power = bmc.power.pop(0) if len(bmc.power) > 1 else bmc.power[0]
        system = {
            "Id": path.rpartition("/")[2],
            "PowerState": power,
            "Actions": {"#ComputerSystem.Reset": reset},
        }
        return self._answer(200, system)

    def do_POST(self):
        bmc = self.server
        reset = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["ResetType"]
        if status := bmc.refusals.get(reset):
            return self._answer(status, {"error": {"message": f"no {reset}\nfor {PASSWORD}"}})
        bmc.resets.append(f"{self.path.split('/')[-2]} {reset}")
        bmc.power = list(OUTCOMES.get(reset, ["On"]))
        return self._answer(200, {})

    def _answer(self, status, document):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def bmc(monkeypatch):
    monkeypatch.setattr(redfish, "_POLL_S", 0.01)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as bmc:
        bmc.root = {"Id": "Root", "Systems": {"@odata.id": SYSTEMS}}
        bmc.systems, bmc.listed, bmc.power, bmc.refusals, bmc.resets = (
            ["1"],
            ["On", "ForceOff"],
            ["On"],
            {},
            [],
        )
        threading.Thread(target=bmc.serve_forever, args=(0.01,), daemon=True).start()
        yield bmc
        bmc.shutdown()


def reboot(bmc, timeout="20s", **settings):
    spec = {
        "redfish": {"user": "admin", "password_secret": "BMC", "verify_tls": False},
        "nodes": {"n1": {"redfish": {"url": f"http://127.0.0.1:{bmc.server_port}", **settings}}},
        "timeout": timeout,
    }
    return OnPremProvider(OnPrem.model_validate(spec), lambda _: PASSWORD).apply(
        Request("reboot", "n1", "k", "")
    )


@pytest.mark.parametrize(
    ("listed", "refusals", "power", "resets"),
    [
        (["On", "ForceOff", "ForceRestart", "PowerCycle"], {}, ["On"], ["PowerCycle"]),
        ([], {"PowerCycle": 400}, ["On"], ["ForceRestart"]),
        (["On", "ForceOff"], {}, ["On"], ["ForceOff", "On"]),
        (["On", "ForceOff"], {}, ["PoweringOff", "PoweringOff", "Off"], ["On"]),
        (["On", "ForceOff"], {}, ["PoweringOn"], []),
        (["ForceOff", "GracefulRestart"], {}, ["On"], ["GracefulRestart"]),
    ],
)
def test_the_best_way_that_a_bmc_has_is_taken(bmc, listed, refusals, power, resets):
    bmc.listed, bmc.refusals, bmc.power = listed, refusals, list(power)
    reboot(bmc)
    assert bmc.resets == [f"1 {reset}" for reset in resets]


def test_a_repeat_turns_on_a_machine_that_was_left_off_halfway(bmc, caplog):
    bmc.refusals = {"On": 503}
    with pytest.raises(Unavailable, match=r"answered 503: no On for \*\*\*$"):
        reboot(bmc)
    assert PASSWORD not in caplog.text
    bmc.refusals = {}
    assert "turned the machine on" in reboot(bmc)
    assert (bmc.resets, bmc.power) == (["1 ForceOff", "1 On"], ["On"])


def test_a_machine_that_could_not_be_turned_on_is_not_turned_off(bmc):
    bmc.listed = ["ForceOff"]
    with pytest.raises(PoolError, match="accepts no way to restart system 1"):
        reboot(bmc)
    assert bmc.resets == []


def test_the_first_of_several_systems_is_not_taken(bmc):
    bmc.systems, bmc.listed = ["HGX_Baseboard_0", "System_0"], ["ForceRestart"]
    with pytest.raises(InvalidInput, match=r"under `system`\. It lists: HGX_Baseboard_0, System_0"):
        reboot(bmc)
    reboot(bmc, system="System_0")
    assert bmc.resets == ["System_0 ForceRestart"]


def test_a_machine_that_never_gets_there_is_given_up(bmc):
    bmc.power = ["PoweringOff"]
    with pytest.raises(Unavailable, match=r"did not restart the machine in 0\.3 s"):
        reboot(bmc, timeout="0.3s")


@pytest.mark.parametrize("root", [[], "<html>", {"Id": "Root"}])
def test_a_server_that_is_no_bmc_gets_a_clear_error(bmc, root):
    bmc.root = root
    with pytest.raises(PoolError, match="Redfish"):
        reboot(bmc)
