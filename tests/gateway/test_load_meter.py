import asyncio

from gpupool.gateway.load_meter import WINDOW_S, LoadMeter


def test_a_rise_from_quiet_is_reported_at_once_and_later_changes_as_peaks():
    async def play():
        reports = []
        meter = LoadMeter(reports.append)
        meter.enter("busy")
        assert reports == [{"busy": 1}]
        for step in (meter.enter, meter.enter, meter.leave, meter.leave):
            step("busy")
        meter.enter("woken")
        meter.leave("woken")
        assert reports[1:] == [{"busy": 1, "woken": 1}]
        for _ in range(4):
            await asyncio.sleep(WINDOW_S)
        assert reports[2:] == [{"busy": 3, "woken": 1}, {"busy": 1}]

    asyncio.run(play())
