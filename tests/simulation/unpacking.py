"""The far end of the courier's visits: the tasks' folders, and what the scripts do to them."""

import gzip
import threading
from collections import Counter, defaultdict
from dataclasses import replace

from gpupool.control.wrappers import wrapping
from gpupool.domain.errors import Unavailable
from gpupool.domain.wire import frames
from gpupool.policy.outcome import CANNOT_RUN

_RECEIVING = wrapping.receiving("")[2]
_PRUNING = wrapping.receiving("", [""])[2]
_GIVING_UP = wrapping.giving_up("", "")[2]


def folder_of(process):
    """The name of its upload's copy, as its command was told."""
    return process.launch.command[4]


class Stream:
    """As much of a socket as a visit needs. `answer` yields the far end's frames, and is given the stream."""

    def __init__(self, answer):
        self._frames = answer(self)
        self._input, self._has_ended = b"", threading.Event()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        pass

    def settimeout(self, timeout_s):
        pass

    def shutdown(self, how):
        pass

    def makefile(self, mode):
        return self

    def readline(self, limit):
        frame = next(self._frames, None)
        return frames.to_line(*frame) if frame else b""

    def sendall(self, line):
        if not (data := frames.from_line(line)[1]):
            self._has_ended.set()
        self._input += data

    def whole_input(self):
        """It waits for the thread that feeds it, so a seed plays alike however threads are scheduled."""
        self._has_ended.wait(30)
        return self._input


class Unpacking:
    def __init__(self, world, seen, has_mishap):
        self._world, self._seen, self._has_mishap = world, seen, has_mishap
        self.contents = {}
        """By folder: what only its archive holds."""
        self.complaints = []
        """Not raised at once, since the courier would only log that."""
        self._copies = defaultdict(set)
        self._disks = {}
        """By run: how many more tries fail."""
        self._failures, self._hopeless = Counter(), set()
        self.visits = 0
        self.is_on_the_shelf = lambda folder: True
        world.engine.on_begin, world.engine.visit = self._on_begin, self._visit

    @property
    def waiting(self):
        return [one for one in self._world.engine.live if one.lacks_files and not one.task.signalled_ms]

    def _place(self, launch, rank):
        """Tasks on one machine share their folder. A pod has its own."""
        return launch.uploads_id if self._world.has_agents else (launch.run_id, rank)

    def _places(self, process):
        return [self._place(process.launch, rank) for rank in range(len(process.launch.placements))]

    def _has_files(self, process):
        return all(folder_of(process) in self._copies[place] for place in self._places(process))

    def _on_begin(self, process):
        if process.launch.uploads_id:
            process.lacks_files = not self._has_files(process)
            self._disks[process.launch.run_id] = 4 if self._has_mishap() else 0

    def _visit(self, task, wanted):
        engine = self._world.engine
        self.visits += 1
        engine.step("before visit")
        process = engine.processes.get(task.run_id)
        if process is None or process.task.ended_ms is not None:
            raise Unavailable("its task has ended")
        script, _, *arguments = wanted.command[2:] if len(wanted.command) > 3 else (None, None)
        if script in (_RECEIVING, _PRUNING):
            return Stream(lambda stream: self._receive(stream, process, task.rank, *reversed(arguments)))
        if script == _GIVING_UP:
            self._give_up(process)
        return Stream(lambda stream: self._end(0 if script == _GIVING_UP else 1))

    def _receive(self, stream, process, rank, folder, kept=None):
        run_id, place = process.launch.run_id, self._place(process.launch, rank)
        if not process.launch.uploads_id or folder != folder_of(process):
            self.complaints.append(f"{run_id} was brought the upload of another version")
        if kept is not None:
            self._prune(place, set(kept.split()))
        if folder not in self._copies[place]:
            if not self.is_on_the_shelf(folder):
                self._hopeless.add(run_id)
            yield frames.OUTPUT, b"send\n"
            if self.contents[folder] not in gzip.decompress(stream.whole_input()):
                self.complaints.append(f"{run_id} was sent another's files")
            if self._has_mishap():
                self._seen["delivery cut short"] += 1
                return
            if self._disks[run_id]:
                self._disks[run_id] -= 1
                self._failures[run_id] += 1
                yield frames.ERRORS, b"tar: no space left on device\n"
                yield from self._end(2)
                return
            self._copies[place].add(folder)
            self._seen["upload delivered"] += 1
            for one in self._world.engine.live:
                if one.lacks_files and self._has_files(one):
                    self._world.engine.begin_work(one)
        yield from self._end(0)

    def _end(self, status):
        self._world.engine.step("after visit")
        yield frames.EXIT, b"%d" % status

    def _prune(self, place, kept):
        pruned = self._copies[place] - kept
        self._copies[place] &= kept
        self._seen["copy pruned"] += len(pruned)
        for one in self._world.engine.live:
            if one.launch.uploads_id and place in self._places(one) and folder_of(one) in pruned:
                self.complaints.append(f"the files of {one.launch.run_id} were pruned under it")

    def _give_up(self, process):
        """The script exits. A runner starts it again if it is a replica on trial, or has been restarted."""
        engine, launch = self._world.engine, process.launch
        if not process.lacks_files or process.task.signalled_ms:
            return
        if self._failures[launch.run_id] < 3 and launch.run_id not in self._hopeless:
            self.complaints.append(f"the upload of {launch.run_id} was given up too soon")
        self._seen["delivery given up"] += 1
        service, waited_ms = launch.service, engine.clock() - process.task.started_ms
        if service and (service.keeps_room or process.task.crashes or waited_ms > service.ready_timeout_ms):
            engine.crash(process)
        else:
            now_ms = engine.clock()
            process.task = replace(process.task, ended_ms=now_ms, exited_ms=now_ms, exit_code=CANNOT_RUN)
