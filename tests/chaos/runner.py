"""A runner that does as the manual says, while the daemon is killed under its requests."""

import itertools
import random
import re
import subprocess
from collections import Counter, deque
from pathlib import Path

from memoryd import NoDaemon, NoSuchLease
from tests.chaos.oracle import Oracle, ids_in
from tests.chaos.tasks import Task
from tests.support.daemon import Daemon
from tests.support.waiting import eventually

TTL = 3600
_MAY_BE_ERASED = re.compile(r"has (\S+), which may hold what was erased")


class Runner:
    """The state of a run: its daemon, its tasks, its oracle and its random numbers."""

    def __init__(self, root: Path, seed: int, kill_rate: float):
        self.random = random.Random(seed)
        self.daemon = Daemon(root)
        self.oracle = Oracle(self.daemon)
        self.counts = Counter()
        self.story = deque(maxlen=60)
        """What the last steps did."""
        self.tasks = []
        """Those that still have their homes, whether their leases are live or have lapsed."""
        self.evicted = deque(maxlen=4)
        """Tasks that were never released, and whose homes have gone to others."""
        self.released = deque(maxlen=4)
        """Tasks that were released, and whose homes are free."""
        self.numbers = itertools.count(1)
        self._kill_rate = kill_rate

    def say(self, text):
        self.story.append(f"{self.counts['steps']:6}  {text}")

    def chance(self, probability):
        return self.random.random() < probability

    def pick(self, options):
        return self.random.choice(options) if (options := list(options)) else None

    def has(self, store):
        return any(self.daemon.folder(store, area).exists() for area in ("stores", "trash"))

    def live(self, store=None):
        return [each for each in self.tasks if each.is_live and store in (None, each.store)]

    def stop_writers(self, store=None):
        for task in self.tasks:
            if store in (None, task.store):
                task.stop_writers()

    def request_id(self):
        return f"request {next(self.numbers)}"

    def request(self, send):
        """Call `send` with a client. If the daemon dies on the way, start it and send again."""
        if not self.chance(self._kill_rate):
            return send(self.daemon.impatient)
        nth = 1 + int(self.random.expovariate(1 / 20))
        self.daemon.probe("fail_at", nth, "kill")
        try:
            return send(self.daemon.impatient)
        except NoDaemon:
            self.say(f"  killed at operation {nth} of that request, which is sent again")
            self.restart()
            self.counts["kills in requests"] += 1
            return send(self.daemon.impatient)
        finally:
            self.daemon.probe("fail_at", None, None)

    def restart(self):
        self.daemon.restart()
        self.counts["kills"] += 1

    def new_task(self, store, runtime, mode, home):
        return Task(self.oracle, next(self.numbers), store, runtime, mode, home)

    def mount(self, task, conversation=None):
        if task.holder is None and self.chance(0.7):
            task.holder = subprocess.Popen(["sleep", "86400"])
        options = {
            "runtime": task.runtime,
            "mode": task.mode,
            "task": str(task.number),
            "conversation": conversation,
            "request_id": self.request_id(),
            **({"pid": task.holder.pid} if task.holder else {"ttl_seconds": TTL}),
        }
        self.say(f"mount {task}" + (f" in {conversation}" if conversation else ""))
        try:
            mounted = self.request(lambda client: client.mount(task.store, task.home, **options))
        except BaseException:
            task.end_holder()
            task.holder = None
            raise
        task.lease, task.conversation, task.is_live = mounted.lease, mounted.conversation, True
        self.tasks.append(task)
        self.counts["mounts"] += 1
        self.oracle.acknowledge(task.in_home)  # Its seed files.
        self.oracle.check_home(task)

    def release(self, task, *, home_is_gone=False):
        """End a task with a release, and say whether its home is known to hold nothing more."""
        task.stop_writers()
        failed = self.chance(0.2)
        self.say(f"release {task}{' as failed' if failed else ''}")
        try:
            reply = self.request(lambda client: client.release(task.lease, failed=failed))
        except NoSuchLease:
            if task.is_live or task.home or not task.may_be_forgotten:
                raise
            self.say("  its lease, which had ended and claimed no home, is forgotten")
            reply = None
        self.finish(task)
        if reply is None:
            self.await_collection(task.store)
            return False
        for warning in reply.warnings:
            self.say(f"  warning: {warning}")
        if doubtful := _MAY_BE_ERASED.findall("\n".join(reply.warnings)):
            for file in map(task.file, doubtful):
                self.say(f"  {file.name} is removed, as that warning advises")
                self.oracle.delete(self.oracle.lines[id] for id in ids_in(file))
                file.unlink()
            return self.release(task, home_is_gone=home_is_gone)
        assert task.is_erased or not reply.erased, "no erasure has ended that lease"
        warned = home_is_gone and any(str(task.home) in each for each in reply.warnings)
        if not (warned or reply.erased):
            self.oracle.acknowledge(task.in_home)
        return not home_is_gone

    def finish(self, task):
        """A task is over, so what it wrote straight into its store must be there."""
        task.end_processes()
        task.is_live = False
        self.oracle.acknowledge(task.in_store)
        if task in self.tasks:
            self.tasks.remove(task)

    def await_collection(self, store):
        """With no release to wait for them, writes to displaced files go live a moment later."""
        eventually(lambda: not self.oracle.lost(store), timeout=10)

    def lapse(self, task):
        """Have a lease end by itself, which saves what its home holds."""
        self.say(f"{'the holder exits' if task.holder else 'the TTL runs out'} for {task}")
        task.may_have_ended = True
        if task.holder:
            task.end_holder()
        else:
            for _ in range(2):
                for other in self.live():
                    if other is not task and not other.holder:
                        self.daemon.client.renew(other.lease)
                self.daemon.let_pass(0.6 * TTL)
        eventually(lambda: str(task.number) not in dict(self.leases()))
        task.is_live = False
        self.counts["lapses"] += 1
        self.oracle.acknowledge(task.in_home)

    def leases(self):
        """The task and the store of each live lease."""
        return sorted((each.task, each.store) for each in self.daemon.client.leases().leases)

    def check_leases(self):
        """The daemon lists one lease for each running task, and one for its conversation."""
        listed = self.leases()
        expected = sorted(
            (str(task.number), store)
            for task in self.live()
            for store in filter(None, (task.store, task.conversation))
        )
        assert listed == expected, f"the leases are {listed}, and should be {expected}"

    def close(self):
        try:
            for task in self.tasks:
                task.end_holder()
            self.stop_writers()
        finally:
            if self.daemon.process:
                self.daemon.kill()
